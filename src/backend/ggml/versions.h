#pragma once

#include <ggml.h>

#include <string_view>

#include "weights/tensor_type.h"

// All that differs between the versions of ggml, from 0.12 to 1.0.
namespace gallop::ggml {

bool has_type(TensorType type);

// Before 1.0, CUDA's has a race, or sorts its keys onto themselves.
bool trusts_top_k(std::string_view device);

struct DeltaNetOperands {
  ggml_tensor *queries, *keys, *values, *log_decays, *betas;  // [size or 1, heads, steps, sequences]
  ggml_tensor* matrices;                                      // A row for each sequence.
};

// The result holds a row for each step, and then each sequence's last matrices. It asks for no snapshot of an earlier
// step, as the versions order those differently.
ggml_tensor* gated_delta_net(ggml_context* context, const DeltaNetOperands& operands);

void accumulate_in_f32(ggml_tensor* attention);

// The copy gets a new identity, and may not change. A worker then gets it only once, and CUDA replays it without
// comparing its nodes.
void copy_with_identity(ggml_cgraph* from, ggml_cgraph* to);

}  // namespace gallop::ggml
