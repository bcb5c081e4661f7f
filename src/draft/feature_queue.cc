#include "draft/feature_queue.h"

#include <algorithm>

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
  int position = report.read - static_cast<int>(report.features.size());
  for (const std::span features : report.features) {
    const Token next = report.context[position + 1];
    push(position++, next < vocabulary_ ? next : 0, features.subspan(range_.first, range_.width));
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

}  // namespace gallop
