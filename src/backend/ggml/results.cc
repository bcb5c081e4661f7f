#include "backend/ggml/results.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/ggml/versions.h"
#include "kernels/select.h"

namespace gallop::ggml {

Results::Results(const Device& device, int64_t vocabulary, int length)
    : length_(static_cast<int>(std::min<int64_t>(length, vocabulary / 2))) {
  const Graph trial(64);
  Weights none(device, 1);
  add(Builder(trial, none), ggml_new_tensor_2d(trial.context.get(), GGML_TYPE_F32, vocabulary, 2));
  host_chooses_ = length_ > 0 && (!device.objection(trial).empty() || !trusts_top_k(device.name()));
}

// Each row becomes [its best tokens | their logits | the sum of all its logits].
Results::Nodes Results::add(const Builder& builder, Node logits) const {
  ggml_context* context = builder.context;
  logits = builder.output(logits);
  if (length_ == 0 || host_chooses_) return {logits};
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
  shortlists_.assign(size_t{1} * rows * length_, {0, NAN});
  if (host_chooses_) {
    result.values = result.values.on_host();
    choose(result, rows);
  } else {
    unpack(nodes.shortlists, rows);
  }
  result.shortlists = shortlists_;
  result.shortlist_length = length_;
  return result;
}

void Results::unpack(Node packed, int rows) {
  packed_.point_at(packed);
  const size_t width = packed->ne[0];
  const std::span all = packed_.fetch(0, rows * width);
  for (size_t row = 0; std::cmp_less(row, rows); ++row) {
    const std::span values = all.subspan(row * width, width);
    if (!std::isfinite(values.back())) continue;
    const std::span best = std::span(shortlists_).subspan(row * length_, length_);
    for (int i = 0; i < length_; ++i) best[i] = {static_cast<Token>(values[i]), values[length_ + i]};
    std::ranges::sort(best, {}, [](Candidate each) { return std::pair(-each.logit, each.token); });
  }
}

void Results::choose(const Logits& logits, int rows) {
  for (int row = 0; row < rows; ++row) {
    if (!kernels::all_finite(logits.row(row))) continue;
    kernels::top_k(logits.row(row), std::span(shortlists_).subspan(size_t{1} * row * length_, length_));
  }
}

}  // namespace gallop::ggml
