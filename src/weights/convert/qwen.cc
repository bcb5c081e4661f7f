#include "weights/convert/architectures.h"
#include "weights/convert/parts.h"
#include "weights/convert/rope.h"

namespace gallop::convert {
namespace {

void describe(Plan& plan, bool head_norms, void (*add_ffn)(const Scope&)) {
  add_plain_frame(plan);
  for (int64_t index = 0; index < plan.sizes().layers; ++index) {
    const Scope layer = Scope::layer(plan, index);
    add_attention(layer, {.head_norms = head_norms});
    add_ffn(layer);
  }
  add_rope(plan, plan.sizes().head_size);
}

}  // namespace

void describe_qwen2(Plan& plan) { describe(plan, /*head_norms=*/false, add_dense_ffn); }

void describe_qwen3(Plan& plan) { describe(plan, /*head_norms=*/true, add_dense_ffn); }

void describe_qwen3_moe(Plan& plan) {
  const JsonNode rescales = plan.config()["norm_topk_prob"];
  if (!rescales.get_or(false)) rescales.refuse("should be true: GGUF always rescales the chosen experts' weights");
  describe(plan, /*head_norms=*/true, add_experts);
}

}  // namespace gallop::convert
