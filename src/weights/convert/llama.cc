#include "base/error.h"
#include "weights/convert/architectures.h"
#include "weights/convert/parts.h"
#include "weights/convert/rope.h"

namespace gallop::convert {

void describe_llama(Plan& plan) {
  const int64_t head_size = plan.sizes().head_size;
  if (head_size % 2 != 0) fail("RoPE needs an even head size, not {}", head_size);
  // The checkpoint pairs each value of a head's first half with one of its second; in GGUF, pairs are neighbours.
  const Order neighbours = [head_size](int64_t row) {
    const int64_t in_head = row % head_size;
    return row - in_head + in_head % 2 * (head_size / 2) + in_head / 2;
  };

  add_plain_frame(plan);
  for (int64_t index = 0; index < plan.sizes().layers; ++index) {
    const Scope layer = Scope::layer(plan, index);
    add_attention(layer, {.head_order = neighbours});
    add_dense_ffn(layer);
  }
  add_rope(plan, head_size);
}

}  // namespace gallop::convert
