#include "models/architectures.h"
#include "models/blocks.h"

namespace gallop::architectures {

// Llama, Mistral, Mixtral and SmolLM. Converters reorder the rows of the query and key, so RoPE turns neighbours.
Value llama(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const AttentionBlock attention_block(model, rope, {.adjacent_pairs = true});
  const bool has_experts = model.keys().integer("expert_count", 0, Metadata::kMaxCount, 0) > 0;
  Value x = ops.embed(model.embedding());
  for (const ModelReader& layer : model.layers()) {
    x = attention_block(ops, layer, x);
    x = ops.end_layer(has_experts ? experts_block(ops, layer, "ffn_norm", x) : dense_block(ops, layer, "ffn_norm", x));
  }
  return logits(ops, model, x);
}

}  // namespace gallop::architectures
