#include "models/architectures.h"
#include "models/blocks.h"

namespace gallop::architectures {

// Qwen2 and Qwen2.5. The query, key and value have biases, which come with their matrices.
Value qwen2(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const AttentionBlock attention_block(model, rope, {});
  Value x = ops.embed(model.embedding());
  for (const ModelReader& layer : model.layers()) {
    x = attention_block(ops, layer, x);
    x = ops.end_layer(dense_block(ops, layer, "ffn_norm", x));
  }
  return logits(ops, model, x);
}

}  // namespace gallop::architectures
