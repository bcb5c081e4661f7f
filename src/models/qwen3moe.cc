#include "models/architectures.h"
#include "models/blocks.h"

namespace gallop::architectures {

// Qwen3 with routed experts, and no shared one.
Value qwen3moe(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const AttentionBlock attention_block(model, rope, {.head_norms = true});
  Value x = ops.embed(model.embedding());
  for (const ModelReader& layer : model.layers()) {
    x = attention_block(ops, layer, x);
    x = ops.end_layer(experts_block(ops, layer, "ffn_norm", x));
  }
  return logits(ops, model, x);
}

}  // namespace gallop::architectures
