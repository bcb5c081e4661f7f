#include "weights/tensor.h"

#include <functional>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace gallop {

int64_t Tensor::rows() const { return std::reduce(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies()); }

void Tensor::check_shape() const {
  int64_t room = int64_t{1} << 48;
  for (const int64_t length : shape) {
    if (length < 1 || length > room) fail("tensor {} has the impossible shape {}", name, format_shape(shape));
    room /= length;
  }
  const TypeInfo& info = type_info(type);
  if (columns() % info.block_weights != 0) {
    fail("tensor {} has rows of {} values, but {} needs a multiple of {}", name, columns(), info.name,
         info.block_weights);
  }
}

std::string format_shape(std::span<const int64_t> shape) {
  return "[" + join(shape | std::views::transform([](int64_t length) { return std::to_string(length); }), ", ") + "]";
}

}  // namespace gallop
