#pragma once

#include <string_view>

#include "backend/ops.h"
#include "models/model_reader.h"
#include "models/rope.h"

// The parts that architectures share. A block takes the residual stream, and returns it with its own result added.
namespace gallop {

struct AttentionStyle {
  bool adjacent_pairs = false;
  bool head_norms = false;
  bool gated = false;
};

// Attention, with what all the layers of a model have in common.
class AttentionBlock {
 public:
  AttentionBlock(const ModelReader& model, const RopeScaling& scaling, AttentionStyle style);

  Value operator()(Ops& ops, const ModelReader& layer, Value x) const;
  AttentionParams params(const ModelReader& layer) const;

 private:
  AttentionParams common_;
  bool head_norms_;
};

Input normed(const ModelReader& reader, std::string_view norm, Value x);

// What a layer's "attn_output" reads.
Input attend(Ops& ops, const ModelReader& layer, Input input, AttentionParams params);

// The heads of a layer's cache. A file that lists them by layer has 0 for a layer with no attention.
int kv_heads(const ModelReader& layer);

Value dense_block(Ops& ops, const ModelReader& layer, std::string_view norm, Value x);
Value experts_block(Ops& ops, const ModelReader& layer, std::string_view norm, Value x,
                    std::optional<SharedExpert> shared = {});

Value logits(Ops& ops, const ModelReader& model, Value x);

}  // namespace gallop
