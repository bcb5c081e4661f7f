#include "draft/feature_queue.h"

#include <algorithm>
#include <ranges>

#include "weights/byte_writer.h"

namespace gallop {
namespace {

constexpr int kMostWaiting = 64;
constexpr int kMostSpares = 256;

}  // namespace

FeatureQueue::FeatureQueue(Runtime& runtime, const DrafterSetting& setting, int sequence, FeatureRange range,
                           int vocabulary, Runtime* encoder)
    : runtime_(runtime),
      encoder_(encoder),
      sequence_(sequence),
      range_(range),
      vocabulary_(vocabulary),
      window_(setting.window),
      features_(setting.device),
      encoded_(setting.device),
      spare_features_(setting.device) {}

// The queue and the spares change places, and a list leaves room to grow.
size_t FeatureQueue::most_bytes(FeatureRange range) {
  return sizeof(float) * range.width * (kMostWaiting + kMaxPassRows + kMostSpares) * 3 / 2;
}

bool FeatureQueue::reaches(std::span<const Token> context) const {
  return size() > 0 && positions_.back() + 2 == std::ssize(context);
}

void FeatureQueue::observe(const PassReport& report) {
  int position = report.read - static_cast<int>(report.features.size());
  // A text that was resumed may go on otherwise than it did when its last row was queued.
  if (size() > 0 && positions_.back() < position) tokens_.back() = readable(report.context[positions_.back() + 1]);
  for (std::span left = report.features; !left.empty();) {
    if (std::ssize(positions_) == window_) start_over();
    const size_t count = std::min(left.size(), window_ - positions_.size());
    push(left.first(count), report.context.subspan(position + 1, count), position);
    left = left.subspan(count);
    position += static_cast<int>(count);
  }
  if (size() <= kMostWaiting) return;
  if (!report.resting) return read_all_but(1);
  const int dropped = size() - kMostWaiting / 2;
  positions_.erase(positions_.end() - size(), positions_.end() - size() + dropped);
  drop(dropped);
  forget_spares();
}

Token FeatureQueue::readable(Token token) const { return token >= 0 && token < vocabulary_ ? token : 0; }

void FeatureQueue::push(std::span<const Floats> features, std::span<const Token> next_tokens, int position) {
  parts_.clear();
  for (const auto [row, token] : std::views::zip(features, next_tokens)) {
    positions_.push_back(position++);
    tokens_.push_back(readable(token));
    parts_.push_back(row.subspan(range_.first, range_.width));
  }
  features_.append(parts_);
  const int first_spare = window_ - std::min(window_ / 2, kMostSpares);
  const size_t spares = std::clamp<int64_t>(std::ssize(positions_) - first_spare, 0, std::ssize(features));
  spare_tokens_.append_range(std::span(tokens_).last(spares));
  spare_features_.append(features_.all().subspan(features_.size() - spares * range_.width));
}

void FeatureQueue::start_over() {
  runtime_.truncate(sequence_, 0);
  tokens_.swap(spare_tokens_);
  std::swap(features_, spare_features_);
  forget_spares();
  positions_.erase(positions_.begin(), positions_.end() - size());
}

void FeatureQueue::forget_spares() {
  spare_tokens_.clear();
  spare_features_.clear();
}

void FeatureQueue::truncate(int length) {
  const int read = static_cast<int>(positions_.size()) - size();
  const int kept = static_cast<int>(std::ranges::lower_bound(positions_, length) - positions_.begin());
  runtime_.truncate(sequence_, kept);
  positions_.resize(kept);
  tokens_.resize(std::max(0, kept - read));
  features_.truncate(tokens_.size() * range_.width);
  forget_spares();
}

// The last row waits, as its token is the first that the next text may change.
Snapshot FeatureQueue::save() {
  read_all_but(1);
  Snapshot snapshot = runtime_.save(sequence_);
  ByteWriter notes;
  notes.list(positions_);
  notes.list(features_.all().on_host());
  snapshot.notes = std::move(notes.bytes);
  return snapshot;
}

void FeatureQueue::restore(const Snapshot& snapshot) {
  truncate(0);
  if (snapshot.notes.empty()) return;
  ByteReader notes(std::as_bytes(std::span(snapshot.notes)));
  std::vector positions = notes.list<int>();
  std::vector features = notes.list<float>();
  const auto waiting = std::ssize(positions) - snapshot.length;
  const bool is_sound = waiting * range_.width == std::ssize(features) && std::ranges::is_sorted(positions) &&
                        (positions.empty() || positions.front() >= 0);
  // A checkpoint from a run with a wider window does not fit.
  if (!is_sound || std::ssize(positions) > window_) return;
  runtime_.restore(sequence_, snapshot);
  positions_ = std::move(positions);
  features_.append(features);
  tokens_.resize(waiting);
}

Branch FeatureQueue::take(int most) {
  read_all_but(most);
  const Branch all = branch(size());
  taken_tokens_.swap(tokens_);
  tokens_.clear();
  features_.clear();
  return all;
}

Branch FeatureQueue::branch(int count) {
  const std::span tokens = std::span(tokens_).first(count);
  Floats inputs = features_.all().first(size_t{1} * count * range_.width);
  if (encoder_ != nullptr) {
    const Logits result = encoder_->verify({{Branch{.certain = tokens, .inputs = inputs, .wants_features = true}}});
    encoded_.clear();
    encoded_.append(result.feature_values);
    encoder_->truncate(0, 0);
    inputs = encoded_.all();
  }
  return {.sequence = sequence_, .certain = tokens, .inputs = inputs};
}

void FeatureQueue::drop(int count) {
  tokens_.erase(tokens_.begin(), tokens_.begin() + count);
  features_.drop(size_t{1} * count * range_.width);
}

void FeatureQueue::read_all_but(int kept) {
  while (size() > kept) {
    const int count = std::min(kMaxPassRows, size() - kept);
    runtime_.verify({{branch(count)}});
    drop(count);
  }
}

FeatureQueues::FeatureQueues(Runtime& runtime, const DrafterSetting& setting, FeatureRange range, int vocabulary,
                             Runtime* encoder)
    : runtime_(runtime) {
  for (int sequence = 0; sequence < setting.sequences; ++sequence) {
    queues_.emplace_back(runtime, setting, sequence, range, vocabulary, encoder);
  }
}

}  // namespace gallop
