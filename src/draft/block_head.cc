#include "draft/block_head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "base/ranges.h"
#include "draft/draft_head.h"

namespace gallop {
namespace {

void read_row(const Tensor& table, Token token, std::span<float> out) {
  const size_t bytes = byte_size(table.type, table.columns());
  dequantize(table.type, table.data.subspan(token * bytes, bytes), out);
}

float dot(std::span<const float> left, const float* right) {
  return std::transform_reduce(left.begin(), left.end(), right, 0.0F);
}

float finite(float score) {
  if (!std::isfinite(score)) fail("its logits are not finite");
  return score;
}

// Keeps the best tokens of each row, which a selector may then put in another order.
class ShortlistHead final : public BlockHead {
 public:
  ShortlistHead(const Head& head, std::optional<Selector> selector, const DrafterSetting& setting)
      : head_(head, setting.vocabulary, setting.pool, setting.device),
        selector_(std::move(selector)),
        width_(head.matrix.inputs()),
        blocks_(setting.sequences) {}

  void observe(const PassReport& report) override { head_.observe(report); }

  void read(int sequence, const Logits& results, int rows) override {
    head_.score(results, rows);
    blocks_[sequence].resize(rows);
    for (int row = 0; auto& [shortlist, weights] : blocks_[sequence]) {
      shortlist.resize(selector_ ? selector_->candidates : DraftHead::kCandidates);
      shortlist.resize(head_.best(head_.scores(row), shortlist).size());
      weights.assign_range(results[row++].all.subspan(width_).on_host());
    }
  }

  void offer(Draft& draft, std::span<const int> nodes, int source) override {
    for (const int node : nodes) {
      const int depth = draft.tree[node].depth;
      const Row& row = blocks_[draft.sequence][depth];
      candidates_ = row.shortlist;
      if (selector_) select(draft.tree[node].token, row.weights);
      offer_candidates(draft, node, source, candidates_, DraftHead::kTrust, DraftHead::kind_by_depth(depth));
    }
  }

 private:
  struct Row {
    std::vector<Candidate> shortlist;
    std::vector<float> weights;
  };

  void select(Token previous, std::span<const float> weights) {
    query_.resize(weights.size());
    successor_.resize(weights.size());
    read_row(selector_->predecessors, previous, query_);
    std::ranges::transform(query_, weights, query_.begin(), std::multiplies());
    for (auto& [token, logit] : candidates_) {
      if (const float cap = selector_->logit_cap; cap > 0) logit = cap * std::tanh(logit / cap);
      read_row(selector_->successors, token, successor_);
      logit = finite(logit + dot(query_, successor_.data()));
    }
    std::ranges::sort(candidates_, std::greater(), &Candidate::logit);
  }

  DraftHead head_;
  std::optional<Selector> selector_;
  size_t width_;
  std::vector<std::vector<Row>> blocks_;
  std::vector<Candidate> candidates_;
  std::vector<float> query_, successor_;
};

// Keeps every logit, since the token before can lift one from far down. The head and the chain's bias are trimmed
// alike, as they observe the same text.
class MarkovHead final : public BlockHead {
 public:
  MarkovHead(const Head& head, MarkovChain chain, const DrafterSetting& setting)
      : chain_(std::move(chain)),
        head_(head, setting.vocabulary, setting.pool, setting.device),
        bias_({.matrix = chain_.bias, .tokens = head.tokens}, setting.vocabulary, setting.pool, setting.device),
        rank_(chain_.bias.inputs()),
        blocks_(setting.sequences) {}

  void observe(const PassReport& report) override {
    head_.observe(report);
    bias_.observe(report);
  }

  void read(int sequence, const Logits& results, int rows) override {
    head_.score(results, rows);
    blocks_[sequence].resize(rows);
    for (int row = 0; auto& [logits, confidence] : blocks_[sequence]) {
      logits.assign_range(head_.scores(row).all.on_host());
      if (!chain_.confidence.empty())
        confidence = chain_.confidence_bias + dot(results.row(row), chain_.confidence.data());
      ++row;
    }
  }

  void offer(Draft& draft, std::span<const int> nodes, int source) override {
    states_.resize(nodes.size() * rank_);
    for (const auto [node, state] : std::views::zip(nodes, chunks(states_, rank_))) {
      read_row(chain_.states, draft.tree[node].token, state);
    }
    const Logits states{states_, rank_};
    bias_.score(states, static_cast<int>(nodes.size()));
    for (int index = 0; const int node : nodes) {
      const int depth = draft.tree[node].depth;
      const Row& row = blocks_[draft.sequence][depth];
      scores_.assign_range(bias_.scores(index).all.on_host());
      std::ranges::transform(scores_, row.logits, scores_.begin(), std::plus());
      const int kind =
          chain_.confidence.empty() ? DraftHead::kind_by_depth(depth) : kind_by_confidence(row, states.row(index));
      std::array<Candidate, DraftHead::kCandidates> candidates;
      offer_candidates(draft, node, source, bias_.best(scores_, candidates), DraftHead::kTrust, kind);
      ++index;
    }
  }

 private:
  struct Row {
    std::vector<float> logits;
    float confidence = 0;  // Its own share of the sum.
  };

  // As a class of offers, the confidence counts for as much as it proves to be worth.
  int kind_by_confidence(const Row& row, std::span<const float> state) const {
    const float sum = finite(row.confidence + dot(state, std::span(chain_.confidence).last(rank_).data()));
    return std::min(DraftHead::kKinds - 1, static_cast<int>(DraftHead::kKinds / (1 + std::exp(-sum))));
  }

  MarkovChain chain_;
  DraftHead head_, bias_;
  size_t rank_;
  std::vector<std::vector<Row>> blocks_;
  std::vector<float> states_, scores_;
};

}  // namespace

std::unique_ptr<BlockHead> make_block_head(const BlockNetwork& network, const DrafterSetting& setting) {
  if (const auto* chain = std::get_if<MarkovChain>(&network.refinement)) {
    return std::make_unique<MarkovHead>(network.head, *chain, setting);
  }
  const auto* selector = std::get_if<Selector>(&network.refinement);
  return std::make_unique<ShortlistHead>(network.head, selector != nullptr ? std::optional(*selector) : std::nullopt,
                                         setting);
}

}  // namespace gallop
