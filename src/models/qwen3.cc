#include "models/architectures.h"
#include "models/blocks.h"

namespace gallop::architectures {

// Qwen3, which norms each head of the query and key.
Value qwen3(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const AttentionBlock attention_block(model, rope, {.head_norms = true});
  Value x = ops.embed(model.embedding());
  for (const ModelReader& layer : model.layers()) {
    x = attention_block(ops, layer, x);
    x = ops.end_layer(dense_block(ops, layer, "ffn_norm", x));
  }
  return logits(ops, model, x);
}

}  // namespace gallop::architectures
