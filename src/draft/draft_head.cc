#include "draft/draft_head.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "kernels/tile.h"
#include "sampling/best_tokens.h"

namespace gallop {
namespace {

constexpr int kLeastCommon = 8192;
constexpr int kMostCommon = 32768;
constexpr size_t kMostAdded = 49152;  // Then they are dropped, and those that still matter come back.
constexpr float kLeastShare = 0.05F;  // Of a token that the target favoured.
constexpr double kMissFading = 0.94;
constexpr double kHighMissRate = 0.25;
constexpr int kNeighbours = 1024;
constexpr int kRowsInTask = 256;

TensorType trimmed_type(const Tensor& tensor, bool on_device) {
  using enum TensorType;
  constexpr size_t kSmall = 1 << 20;
  constexpr std::array kOnEveryDevice = {kF32, kF16, kQ8_0, kQ4_K};
  if (tensor.columns() % 32 != 0) return kF32;
  const bool is_cheap = tensor.data.size() <= std::max(kSmall, byte_size(kQ4_0, tensor.weights()));
  const bool runs = on_device ? std::ranges::contains(kOnEveryDevice, tensor.type)
                              : kernels::find_tile_kernel(tensor.type).has_value();
  return is_cheap && runs ? tensor.type : kQ4_0;
}

int most_rows(const Head& head) { return std::min<int>(head.matrix.outputs(), kMostCommon + kMostAdded); }

}  // namespace

DraftHead::DraftHead(Head head, int vocabulary, ThreadPool& pool, DevicePtr device)
    : head_(std::move(head)),
      type_(trimmed_type(head_.matrix.tensor, device != nullptr)),
      outputs_(vocabulary, -1),
      admitted_(vocabulary),
      pool_(pool),
      scratch_(pool.size()) {
  head_.matrix.bias.clear();
  scorer_ = device ? make_ggml_scorer(head_, type_, most_rows(head_), std::move(device))
                   : make_cpu_scorer(head_, type_, most_rows(head_), pool);
  for (int output = 0; output < head_.matrix.outputs(); ++output) {
    const Token token = head_.tokens.empty() ? output : head_.tokens[output];
    if (token >= 0 && token < vocabulary) outputs_[token] = output;
  }
  const size_t common = std::clamp(vocabulary / 4, kLeastCommon, kMostCommon);
  for (Token token = 0; token < vocabulary && tokens_.size() < common; ++token) admit(token);
  if (tokens_.empty()) fail("the drafter's head scores none of the model's tokens");
  common_ = tokens_.size();
  store_admitted();
}

size_t DraftHead::most_bytes(const Head& head, bool on_device) {
  const Tensor& tensor = head.matrix.tensor;
  return byte_size(trimmed_type(tensor, on_device), tensor.columns()) * most_rows(head);
}

bool DraftHead::admit(Token token) {
  if (token < 0 || token >= std::ssize(outputs_) || outputs_[token] < 0 || admitted_[token]) return false;
  if (tokens_.size() == common_ + kMostAdded) return false;
  admitted_[token] = true;
  tokens_.push_back(token);
  return true;
}

void DraftHead::observe(const PassReport& report) {
  if (tokens_.size() == common_ + kMostAdded) {
    for (const Token token : tokens_ | std::views::drop(common_)) admitted_[token] = false;
    tokens_.resize(common_);
    scorer_->resize(std::min<int>(scorer_->size(), common_));
  }
  for (const Token token : report.context.subspan(report.known)) {
    const bool missed = admit(token);
    miss_rate_ = kMissFading * miss_rate_ + (missed ? 1 - kMissFading : 0);
    if (!missed || miss_rate_ < kHighMissRate || report.resting) continue;
    for (int i = 0; i < kNeighbours; ++i) admit(token - token % kNeighbours + i);
  }
  for (const VerifiedRow& row : report.rows) {
    for (const auto [token, share] : row.favourites) {
      if (share >= kLeastShare) admit(token);
    }
  }
}

void DraftHead::store_admitted() {
  const Tensor& tensor = head_.matrix.tensor;
  const size_t width = tensor.columns();
  const size_t source_bytes = byte_size(tensor.type, tensor.columns());
  const size_t stored_bytes = byte_size(type_, tensor.columns());
  const int first = scorer_->size();
  const int end = static_cast<int>(tokens_.size());
  scorer_->resize(end);
  pool_.for_each(divide_up(end - first, kRowsInTask), [&](int task, int thread) {
    auto& [floats, stored] = scratch_[thread];
    floats.resize(width);
    stored.resize(stored_bytes);
    for (int row = first + task * kRowsInTask; row < std::min(end, first + (task + 1) * kRowsInTask); ++row) {
      const std::span source = tensor.data.subspan(outputs_[tokens_[row]] * source_bytes, source_bytes);
      if (type_ != tensor.type) {
        dequantize(tensor.type, source, floats);
        quantize(type_, floats, tensor.columns(), stored);
      }
      scorer_->set_row(row, type_ != tensor.type ? stored.data() : source.data());
    }
  });
  if (end - first >= kRowsInTask) MappedFile::release(tensor.data);
}

void DraftHead::score(const Logits& results, int rows) {
  store_admitted();
  scores_ = scorer_->score(results, rows);
}

std::span<Candidate> DraftHead::best(const LogitRow& scores, std::span<Candidate> best) const {
  best = best.first(std::min(best.size(), tokens_.size()));
  if (!find_best(scores, tokens_.size(), best)) fail("its logits are not finite");
  for (Candidate& each : best) each.token = tokens_[each.token];
  return best;
}

void DraftHead::offer(int row, Draft& draft, int node, int source) const {
  constexpr size_t kGreedyCandidates = 8;
  std::array<Candidate, kCandidates> buffer;
  const size_t count = draft.sampling->greedy() ? kGreedyCandidates : kCandidates;
  offer_candidates(draft, node, source, best(scores(row), std::span(buffer).first(count)), kTrust,
                   kind_by_depth(draft.tree[node].depth));
}

}  // namespace gallop
