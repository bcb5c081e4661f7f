#include "backend/ggml/inputs.h"

#include <algorithm>

namespace gallop::ggml {

Inputs::Inputs(const Layout& layout, TensorStore& store)
    : layout_(layout),
      lists_(store.add_zeros(GGML_TYPE_I32, static_cast<int64_t>(layout.most_indices()))),
      owners_(store.add_zeros(GGML_TYPE_F32, layout.cells())),
      indices_(layout.has_windows() ? store.add_zeros(GGML_TYPE_F32, layout.cells()) : nullptr),
      zeros_(store.add_zeros(GGML_TYPE_F32, int64_t{kMaxPassRows} * kMaxPassRows)) {}

void Inputs::send(const Pass& pass, std::span<const int32_t> packed) const {
  upload(lists_, packed);
  upload<float>(owners_, pass.owners, pass.first_changed * sizeof(float));
  if (indices_ != nullptr) upload<float>(indices_, pass.indices, pass.first_changed * sizeof(float));
}

Node PassNodes::list(size_t index) {
  return memoize(lists_, index, [&] {
    return ggml_view_1d(builder_.context, inputs_.lists_, std::ssize(pass.lists[index]),
                        pass.offset(index) * sizeof(int32_t));
  });
}

// For each cell and row, the cell's entry less the row's.
Node PassNodes::differences(Node table, Pass::List of_rows) {
  ggml_context* context = builder_.context;
  Node rows = builder_.as_rows(ggml_cast(context, list(of_rows), GGML_TYPE_F32), 1);
  Node cells = ggml_repeat_4d(context, ggml_view_1d(context, table, pass.cells, 0), pass.cells, rows->ne[1], 1, 1);
  return ggml_sub(context, cells, rows);
}

Node PassNodes::mask(Sight sight) {
  return memoize(masks_, sight, [&] {
    constexpr float kBeyondF16 = -1e9F;
    ggml_context* context = builder_.context;
    Node hidden = ggml_sqr(context, differences(inputs_.owners_, Pass::kOwners));
    if (sight.window > 0) {
      Node ahead = differences(inputs_.indices_, Pass::kIndices);
      Node too_far = ggml_relu(context, ggml_scale_bias(context, ahead, -1, static_cast<float>(1 - sight.window)));
      hidden = ggml_add(context, hidden, too_far);
    }
    Node mask = ggml_cast(context, ggml_scale(context, hidden, kBeyondF16), GGML_TYPE_F16);
    const auto& sights = inputs_.layout_.sights;
    Node places = list(Pass::kFirstMask + (std::ranges::find(sights, sight) - sights.begin()));
    Node zeros = builder_.as_rows(ggml_view_1d(context, inputs_.zeros_, places->ne[0], 0), 1);
    return builder_.as_rows(ggml_set_rows(context, builder_.as_rows(mask, 1), zeros, places), pass.cells);
  });
}

}  // namespace gallop::ggml
