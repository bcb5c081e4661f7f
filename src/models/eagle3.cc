#include <ranges>
#include <utility>

#include "models/blocks.h"
#include "models/draft_target.h"
#include "models/model.h"

// EAGLE-3: one Llama layer, which reads a token and a blend of the target's layers side by side.
namespace gallop {
namespace {

std::vector<Input> read_taps(const Metadata& keys, const DraftTarget& target) {
  target.expect_width(keys.count("target_hidden_size"));
  const auto layers = keys.get<std::vector<int32_t>>("target_layers");
  std::vector<Input> taps = target.layer_inputs(layers);
  for (auto [layer, input] : std::views::zip(layers, taps)) {
    if (layer == target.depth()) input = target.head_input();
  }
  return taps;
}

Program record_encoder(const ModelReader& model, int features) {
  Ops ops;
  const Value taps = ops.receive(features);
  const bool has_norm = model.keys().get<bool>("norm_before_fc", false);
  const Value blend =
      ops.project(has_norm ? normed(model, "enc.output_norm", taps) : Input{taps}, model.matrix("fc"))[0];
  if (blend.width != model.width()) fail("fc.weight has {} rows, not {}", blend.width, model.width());
  Program program = std::move(ops).finish(blend);
  tap(program, {{blend}});
  return program;
}

Program record_layer(const ModelReader& model, Matrix embedding) {
  const Metadata& keys = model.keys();
  keys.integer("block_count", 1, 1);
  const ModelReader layer = model.layers().front();
  const AttentionBlock attention(model, RopeScaling(keys, {}), {.adjacent_pairs = true});
  Ops ops;
  const Value token = ops.embed(std::move(embedding));
  Value x = ops.receive(model.width());
  const Input hidden = normed(layer, "attn_norm_2", x);
  const Value both = ops.join({normed(layer, "attn_norm", token), hidden});
  if (keys.get<bool>("norm_before_residual", false)) x = ops.join({hidden});
  x = ops.project_add(attend(ops, layer, {both}, attention.params(layer)), layer.matrix("attn_output"), x);
  x = dense_block(ops, layer, "ffn_norm", x);
  return std::move(ops).finish(x);
}

}  // namespace

ChainNetwork load_eagle3(const Gguf& file, Program& target) {
  return blaming(file.path(), [&] {
    const ModelReader model(file, "eagle3");
    const DraftTarget served(target);
    const FeatureRange features = tap(target, read_taps(model.keys(), served));
    ChainNetwork network{record_layer(model, served.embedding_for(model)), served.head_for(model), features,
                         record_encoder(model, features.width)};
    network.head.norm = model.norm("output_norm", model.width());
    model.check_all_taken();
    return network;
  });
}

}  // namespace gallop
