#include "backend/ggml/results.h"

#include <algorithm>
#include <cmath>

namespace gallop::ggml {

Results::Results(const Device& device, int64_t vocabulary, int length)
    : length_(static_cast<int>(std::min<int64_t>(length, vocabulary / 2))) {
  const Graph trial(64);
  Weights none(device, 1);
  add(Builder(trial, none), ggml_new_tensor_2d(trial.context.get(), GGML_TYPE_F32, vocabulary, 2));
  if (!device.objection(trial).empty()) length_ = 0;
}

// Each row becomes [its best tokens | their logits | the sum of all its logits].
Results::Nodes Results::add(const Builder& builder, Node logits) const {
  ggml_context* context = builder.context;
  logits = builder.output(logits);
  if (length_ == 0) return {logits};
  // A row with a NaN can give any number for a token.
  Node tokens = ggml_clamp(context, ggml_cast(context, ggml_top_k(context, logits, length_), GGML_TYPE_F32), 0,
                           static_cast<float>(logits->ne[0] - 1));
  Node best = builder.gather(ggml_reshape_3d(context, logits, 1, logits->ne[0], logits->ne[1]),
                             ggml_cast(context, tokens, GGML_TYPE_I32));
  Node both = ggml_concat(context, tokens, builder.as_rows(best, length_), 0);
  return {logits, builder.output(ggml_concat(context, both, ggml_sum_rows(context, logits), 0))};
}

Logits Results::read(Nodes nodes, int rows) {
  const size_t vocabulary = nodes.logits->ne[0];
  logits_.point_at(nodes.logits);
  Logits result{{logits_, 0, rows * vocabulary}, vocabulary};
  if (length_ == 0) return result;

  packed_.point_at(nodes.shortlists);
  const size_t width = nodes.shortlists->ne[0];
  shortlists_.clear();
  for (std::span left = packed_.fetch(0, rows * width); !left.empty(); left = left.subspan(width)) {
    const bool is_finite = std::isfinite(left[width - 1]);
    for (int i = 0; i < length_; ++i) {
      shortlists_.push_back(is_finite ? Candidate{static_cast<Token>(left[i]), left[length_ + i]} : Candidate{0, NAN});
    }
    if (!is_finite) continue;
    std::ranges::sort(std::span(shortlists_).last(length_), {},
                      [](Candidate each) { return std::pair(-each.logit, each.token); });
  }
  result.shortlists = shortlists_;
  result.shortlist_length = length_;
  return result;
}

}  // namespace gallop::ggml
