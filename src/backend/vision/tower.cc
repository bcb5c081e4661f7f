#include "backend/vision/tower.h"

#include <algorithm>

namespace gallop::vision {

Encoding::Encoding(const Tower& tower, int rows, int slice_tokens)
    : tower_(tower),
      rows_(rows),
      slice_rows_(slice_tokens * tower.rows_per_token()),
      result_(size_t{1} * rows / tower.rows_per_token() * tower.token_width()) {}

bool Encoding::advance() {
  // On lavapipe, ggml's product spoils the last rows of a count above 64 that is not round. So odd rows go alone.
  const int round = 16 * tower_.rows_per_token();
  int count = std::min(slice_rows_, rows_ - next_row_);
  if (count > round) count -= count % round;
  const size_t token = next_row_ / tower_.rows_per_token();
  run(tower_.ops[next_op_], next_row_, count, &result_[token * tower_.token_width()]);
  next_row_ = (next_row_ + count) % rows_;
  return next_row_ == 0 && ++next_op_ == tower_.ops.size();
}

// A row has its pixels, x and its query, and in half precision its key and its value.
size_t encoding_bytes(const Tower& tower, int tokens) {
  const size_t row = std::get<AddPixels>(tower.ops.front()).matrix.inputs() + size_t{3} * tower.width;
  return tokens * (tower.rows_per_token() * row + tower.token_width()) * sizeof(float);
}

}  // namespace gallop::vision
