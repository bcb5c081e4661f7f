#pragma once

#include "backend/ops.h"
#include "models/model_reader.h"
#include "models/rope.h"

// Each function records one network, from tokens to logits.
namespace gallop::architectures {

Value llama(Ops& ops, const ModelReader& model, const RopeScaling& rope);
Value qwen2(Ops& ops, const ModelReader& model, const RopeScaling& rope);
Value qwen3(Ops& ops, const ModelReader& model, const RopeScaling& rope);
Value qwen3moe(Ops& ops, const ModelReader& model, const RopeScaling& rope);
Value qwen35(Ops& ops, const ModelReader& model, const RopeScaling& rope);  // With or without experts.

// The multi-token prediction block: from a token and the hidden state before it to the logits of the next.
Value qwen35_mtp(Ops& ops, const ModelReader& model, const RopeScaling& rope);

}  // namespace gallop::architectures
