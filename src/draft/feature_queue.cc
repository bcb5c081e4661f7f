#include "draft/feature_queue.h"

#include <algorithm>

#include "weights/byte_writer.h"

namespace gallop {
namespace {

constexpr int kMostWaiting = 64;
constexpr int kMostSpares = 256;

}  // namespace

FeatureQueue::FeatureQueue(Runtime& runtime, int sequence, FeatureRange range, int vocabulary, int window,
                           Runtime* encoder)
    : runtime_(runtime),
      encoder_(encoder),
      sequence_(sequence),
      range_(range),
      vocabulary_(vocabulary),
      window_(window) {}

bool FeatureQueue::reaches(std::span<const Token> context) const {
  return size() > 0 && positions_.back() + 2 == std::ssize(context);
}

void FeatureQueue::observe(const PassReport& report) {
  const auto token_after = [&](int position) {
    return report.context[position + 1] < vocabulary_ ? report.context[position + 1] : 0;
  };
  int position = report.read - static_cast<int>(report.features.size());
  // A text that was resumed may go on otherwise than it did when its last row was queued.
  if (size() > 0 && positions_.back() < position) tokens_.back() = token_after(positions_.back());
  for (const std::span features : report.features) {
    push(position, token_after(position), features.subspan(range_.first, range_.width));
    ++position;
  }
  if (size() <= kMostWaiting) return;
  if (!report.resting) return read_all_but(1);
  const int dropped = size() - kMostWaiting / 2;
  positions_.erase(positions_.end() - size(), positions_.end() - size() + dropped);
  drop(dropped);
  forget_spares();
}

void FeatureQueue::push(int position, Token token, std::span<const float> features) {
  if (std::ssize(positions_) == window_) start_over();
  positions_.push_back(position);
  tokens_.push_back(token);
  features_.append_range(features);
  if (std::ssize(positions_) <= window_ - std::min(window_ / 2, kMostSpares)) return;
  spare_tokens_.push_back(token);
  spare_features_.append_range(features);
}

void FeatureQueue::start_over() {
  runtime_.truncate(sequence_, 0);
  tokens_.swap(spare_tokens_);
  features_.swap(spare_features_);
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
  features_.resize(tokens_.size() * range_.width);
  forget_spares();
}

// The last row waits, as its token is the first that the next text may change.
Snapshot FeatureQueue::save() {
  read_all_but(1);
  Snapshot snapshot = runtime_.save(sequence_);
  ByteWriter notes;
  notes.list(positions_);
  notes.list(features_);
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
  features_ = std::move(features);
  tokens_.resize(waiting);
}

Branch FeatureQueue::take(int most) {
  read_all_but(most);
  const Branch all = branch(size());
  taken_tokens_.swap(tokens_);
  taken_features_.swap(features_);
  drop(size());
  return all;
}

Branch FeatureQueue::branch(int count) {
  const std::span tokens = std::span(tokens_).first(count);
  std::span<const float> inputs = std::span(features_).first(size_t{1} * count * range_.width);
  if (encoder_ != nullptr) {
    const Logits result = encoder_->verify({{Branch{.certain = tokens, .inputs = inputs, .wants_features = true}}});
    encoded_.assign(result.feature_data, result.feature_data + count * result.feature_width);
    encoder_->truncate(0, 0);
    inputs = encoded_;
  }
  return {.sequence = sequence_, .certain = tokens, .inputs = inputs};
}

void FeatureQueue::drop(int count) {
  tokens_.erase(tokens_.begin(), tokens_.begin() + count);
  features_.erase(features_.begin(), features_.begin() + int64_t{count} * range_.width);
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
    queues_.emplace_back(runtime, sequence, range, vocabulary, setting.window, encoder);
  }
}

}  // namespace gallop
