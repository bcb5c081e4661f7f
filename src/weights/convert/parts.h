#pragma once

#include "weights/convert/plan.h"

// The pieces that architectures are made of.
namespace gallop::convert {

// The sizes, the norms' epsilon and the context length.
void add_size_keys(Plan& plan);
// The same, for a model whose attention spans the whole context.
void add_common_keys(Plan& plan);

// The token embeddings, and the output head if it is not tied to them.
void add_embeddings(Plan& plan);

// The norms before each layer's attention and FFN, and the last one.
void add_plain_norms(Plan& plan);

// All that a plain transformer has outside its layers' attention and FFN.
void add_plain_frame(Plan& plan);

struct AttentionLayout {
  bool gated = false;       // The query matrix has as many rows again for a gate.
  bool head_norms = false;  // Queries and keys have plain norms.
  Order head_order;         // Of the rows of the query and key matrices.
};
void add_attention(const Scope& layer, const AttentionLayout& layout = {});

void add_dense_ffn(const Scope& layer);

// The router and the routed experts, whether the checkpoint stacks them or keeps each one apart.
void add_experts(const Scope& layer);

}  // namespace gallop::convert
