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

Node PassNodes::pick(Node x, Pass::List index) {
  const auto run = pass.runs.find(index);
  if (run == pass.runs.end()) return builder_.gather(x, list(index));
  return builder_.rows_of(x, run->second, std::ssize(pass.lists[index]));
}

// For each cell and each of some rows, the cell's entry less the row's.
Node PassNodes::differences(Node table, Pass::List list_of_rows, Rows rows) {
  ggml_context* context = builder_.context;
  Node entries = ggml_view_1d(context, list(list_of_rows), rows.count, rows.first * sizeof(int32_t));
  Node cells = ggml_repeat_4d(context, ggml_view_1d(context, table, pass.cells, 0), pass.cells, rows.count, 1, 1);
  return ggml_sub(context, cells, builder_.as_rows(ggml_cast(context, entries, GGML_TYPE_F32), 1));
}

// In floats, with 0 for each committed cell that a row sees.
Node PassNodes::mask_by_tables(Sight sight, Rows rows) {
  constexpr float kBeyondF16 = -1e9F;
  ggml_context* context = builder_.context;
  Node hidden = ggml_sqr(context, differences(inputs_.owners_, Pass::kOwners, rows));
  if (sight.window > 0) {
    Node ahead = differences(inputs_.indices_, Pass::kIndices, rows);
    Node too_far = ggml_relu(context, ggml_scale_bias(context, ahead, -1, static_cast<float>(1 - sight.window)));
    hidden = ggml_add(context, hidden, too_far);
  }
  return ggml_scale(context, hidden, kBeyondF16);
}

Node PassNodes::mask(Sight sight) {
  return memoize(masks_, sight, [&] {
    ggml_context* context = builder_.context;
    const int64_t all = std::ssize(pass.lists[Pass::kOwners]);
    Node mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, pass.cells, all);
    for (int64_t first = 0; first < all; first += kMaskRows) {
      const Rows rows{first, std::min(kMaskRows, all - first)};
      builder_.store(mask_by_tables(sight, rows), builder_.rows_of(mask, first, rows.count));
    }
    const auto& sights = inputs_.layout_.sights;
    Node places = list(Pass::kFirstMask + (std::ranges::find(sights, sight) - sights.begin()));
    Node zeros = builder_.as_rows(ggml_view_1d(context, inputs_.zeros_, places->ne[0], 0), 1);
    return builder_.as_rows(ggml_set_rows(context, builder_.as_rows(mask, 1), zeros, places), pass.cells);
  });
}

}  // namespace gallop::ggml
