#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "models/folds.h"
#include "models/tiny_model.h"

namespace gallop {
namespace {

using enum TensorType;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Integers = std::vector<int32_t>;
using Names = std::vector<std::string>;
using Edit = std::function<void(Blueprint&)>;

std::vector<float> logits_of(const Blueprint& blueprint, Backend backend) {
  const auto file = blueprint.open();
  return Runner(load_model(*file).program, backend).feed({{3, 1, 4, 1, 5, 9, 2, 6}});
}

void expect_same_model(const std::string& architecture, TensorType type, const Edit& edit, const Edit& twin = {}) {
  Blueprint original = tiny_model(architecture, type);
  Blueprint edited = original;
  edit(edited);
  if (twin) twin(original);
  for (const Backend backend : {Backend::kCpu, Backend::kGgml}) {
    EXPECT_LT(relative_error(logits_of(edited, backend), logits_of(original, backend)), 1e-5)
        << architecture << (backend == Backend::kCpu ? " on the CPU" : " on ggml");
  }
}

TEST(Layouts, JoinedEqualsSplit) {
  const Edit join = [](Blueprint& file) {
    file.join("attn_qkv_gate", {"attn_qkv", "attn_gate"});
    file.join("attn_qkv", {"attn_q", "attn_k", "attn_v"});
    file.join("ssm_beta_alpha", {"ssm_beta", "ssm_alpha"});
    file.join("ffn_gate_up_exps", {"ffn_gate_exps", "ffn_up_exps"});
  };
  for (const char* architecture : {"qwen2", "qwen35moe"}) expect_same_model(architecture, kQ8_0, join);
}

TEST(Layouts, ScalesMultiplyProducts) {
  for (const char* architecture : {"qwen2", "qwen35moe"}) {
    expect_same_model(architecture, kF32, &Blueprint::split_off_scales);
  }
}

TEST(Layouts, WithNoHeadTheEmbeddingServes) {
  expect_same_model(
      "llama", kQ8_0, [](Blueprint& file) { file.tensors.erase("output.weight"); },
      [](Blueprint& file) { file.tensors["output.weight"] = file.tensors["token_embd.weight"]; });
}

TEST(Layouts, ARotatedEmbeddingServesAsAFoldedHead) {
  const Edit tie = [](Blueprint& file) {
    file.tensors.erase("output.weight");
    file.fold(64);
    file.keys["prism.hadamard.version"] = 2u;
    file.keys["prism.hadamard.tied_output"] = true;
  };
  expect_same_model("qwen3", kQ8_0, tie, [](Blueprint& file) {
    file.tensors["output.weight"] = file.tensors["token_embd.weight"];
    file.fold(64);
  });
}

TEST(Layouts, RecurrentLayersMayBeListed) {
  for (const auto& [key, list] : {std::pair("qwen35.attention.recurrent_layers", Integers{1, 0, 1}),
                                  {"qwen35.attention.head_count_kv", Integers{0, 2, 0}}}) {
    expect_same_model("qwen35", kQ8_0, [&](Blueprint& file) {
      file.keys.erase("qwen35.full_attention_interval");
      file.keys[key] = list;
    });
  }
}

TEST(Layouts, OtherNetworksAndHintsAreSkipped) {
  expect_same_model("qwen35", kQ8_0, [](Blueprint& file) {
    file.keys["qwen35.block_count"] = 4u;
    file.keys["qwen35.nextn_predict_layers"] = 1u;
    for (const char* name : {"blk.3.nextn.enorm.weight", "v.post_ln.weight", "mtp.norm.weight", "blk.1.attn_k.k_scale",
                             "blk.0.ffn_up.input_scale"}) {
      file.add(name, kF32, {1}, 2, 0);
    }
  });
}

Edit set(const std::string& key, const GgufWriter::Value& value) {
  return [=](Blueprint& file) { file.keys[key] = value; };
}

Edit add(const std::string& name, const std::vector<int64_t>& shape) {
  return [=](Blueprint& file) { file.add(name, kF32, shape, 1, 0); };
}

void expect_refusal(Blueprint blueprint, const Edit& edit, const std::string& message) {
  edit(blueprint);
  const auto file = blueprint.open();
  EXPECT_THAT([&] { load_model(*file); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Refusals, AnUnknownArchitectureIsNamedWithTheList) {
  expect_refusal({}, set("general.architecture", "gemma3"),
                 "\"gemma3\" is not supported; Gallop runs llama, qwen2, qwen3, qwen3moe, qwen35, qwen35moe");
}

TEST(Refusals, ABadKeyIsNamed) {
  const Blueprint model = tiny_model("qwen35moe", kQ8_0);
  const std::vector<std::pair<std::string, GgufWriter::Value>> values = {
      {"block_count", 0u},
      {"block_count", 4'000'000'000u},
      {"block_count", "three"},
      {"nextn_predict_layers", 3u},
      {"embedding_length", 128u},
      {"context_length", -1},
      {"attention.head_count", 0u},
      {"attention.head_count_kv", 8u},
      {"attention.head_count_kv", Integers{0}},
      {"attention.key_length", 2'000'000'000u},
      {"attention.value_length", 32u},
      {"attention.layer_norm_rms_epsilon", NAN},
      {"attention.recurrent_layers", Integers{1}},
      {"attention.causal", false},
      {"attention.scale", 0.5f},
      {"full_attention_interval", 0u},
      {"rope.dimension_count", 128u},
      {"rope.dimension_count", 15u},
      {"rope.freq_base", 0.0f},
      {"rope.scaling.type", "longrope"},
      {"rope.scaling.factor", -2.0f},
      {"ssm.conv_kernel", 0u},
      {"ssm.state_size", 2'000'000'000u},
      {"ssm.v_head_reordered", false},
      {"expert_used_count", 6u},
      {"expert_weights_scale", 2.5f},
  };
  for (const auto& [key, value] : values) expect_refusal(model, set("qwen35moe." + key, value), "qwen35moe." + key);
  for (const std::string key : {"general.architecture", "qwen35moe.block_count", "qwen35moe.ssm.group_count"}) {
    expect_refusal(model, [&](Blueprint& file) { file.keys.erase(key); }, key + " is missing");
  }
}

TEST(Refusals, ABadTensorIsNamed) {
  const Blueprint model = tiny_model("qwen3moe", kQ8_0);
  const std::vector<std::pair<std::string, std::vector<int64_t>>> shapes = {
      {"output.weight", {kTinyWidth, 50}},
      {"blk.0.attn_norm.weight", {kTinyWidth / 2}},
      {"blk.0.attn_q.weight", {kTinyWidth / 2, kTinyWidth}},
      {"blk.0.attn_q.weight", {kTinyWidth, kTinyWidth, 2}},
      {"blk.0.attn_q.bias", {3}},
      {"blk.0.attn_qkv.weight", {kTinyWidth, 16}},
      {"blk.0.ffn_up_exps.scale", {2}},
      {"blk.0.ffn_down_exps.weight", {kTinyWidth, kTinyWidth, 2}},
      // These would change the result, if they were read.
      {"blk.0.attn_norm.bias", {kTinyWidth}},
      {"blk.0.ffn_up_exps.bias", {kTinyWidth}},
      {"blk.0.ffn_up_shexp.weight", {kTinyWidth, 32}},
      {"blk.2.attn_norm.weight", {kTinyWidth}},
      {"rope_factors_long.weight", {32}},
  };
  for (const auto& [name, shape] : shapes) {
    expect_refusal(model, add(name, shape), name);
  }
  expect_refusal(
      model, [](Blueprint& file) { file.tensors.erase("blk.1.attn_k_norm.weight"); },
      "blk.1.attn_k_norm.weight is missing");
}

TEST(Refusals, ABadFoldIsNamed) {
  Blueprint model = tiny_model("qwen35", kQ8_0);
  model.fold(64);
  const std::vector<std::pair<std::string, GgufWriter::Value>> values = {
      {"version", 3u},
      {"block_size", 48u},
      {"block_size", 0u},
      {"transform", "fourier"},
      {"axis", "output"},
      {"sign_mode", "seeded"},
      {"sign_widths", Integers{kTinyWidth, kTinyWidth}},
      {"sign_widths", Integers{-64}},
      {"sign_widths", Integers{96, 160}},
      {"sign_widths", Integers{64, 192}},
      {"sign_values", Integers(kTinyWidth, 2)},
      {"sign_values", Integers(kTinyWidth - 1, 1)},
      {"sign_values", Integers(kTinyWidth + 1, 1)},
      {"weight_names", Names{}},
      {"weight_names", Names{"output.weight", "output.weight"}},
      {"weight_names", Names{"blk.9.ffn_up.weight"}},
      {"weight_names", Names{"blk.0.ssm_alpha.weight"}},
      {"weight_names", Names{"blk.0.attn_qkv_gate.weight"}},
      {"inverse_weight_names", Names{"output.weight"}},
      {"tied_output", true},
  };
  const auto key_of = [](const std::string& key) { return "prism.hadamard." + key; };
  for (const auto& [key, value] : values) expect_refusal(model, set(key_of(key), value), key_of(key));
  expect_refusal(model, set(key_of("version"), 2u), key_of("tied_output"));
  expect_refusal(model, [&](Blueprint& file) { file.keys.erase(key_of("version")); }, key_of("version"));

  model.keys[key_of("weight_names")] = Names{"blk.0.ffn_up.weight"};
  expect_refusal(model, [](Blueprint& file) { file.tensors.erase("output.weight"); }, key_of("version"));
  model.keys[key_of("tied_output")] = true;
  expect_refusal(model, set(key_of("version"), 2u), key_of("version"));
  model.keys[key_of("sign_mode")] = "identity";
  expect_refusal(model, set(key_of("block_size"), 512u), key_of("block_size"));
}

TEST(Folds, GroupsValueHeadsByKeyHead) {
  Blueprint blueprint;
  blueprint.add("blk.0.ssm_out.weight", kF32, {12, 2}, 0, 1);
  blueprint.fold(4);
  blueprint.keys.erase("prism.hadamard.inverse_weight_names");
  blueprint.keys["prism.hadamard.sign_mode"] = "identity";
  blueprint.keys["ssm.group_count"] = 2u;
  blueprint.keys["ssm.time_step_rank"] = 6u;
  const auto file = blueprint.open();
  const auto fold = read_folds(*file, Metadata(*file, "")).products.at("blk.0.ssm_out.weight");
  EXPECT_THAT(fold->order, testing::ElementsAre(0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11));
  EXPECT_EQ(fold->signs, std::vector<float>(12, 1));
}

Rope rope_of(const Model& model) { return *std::get<Attention>(model.program.ops[2]).params.rope; }

// The scalings themselves are compared with `transformers`, end to end.
TEST(RopeOverrides, ReplaceTheKeysOfTheFile) {
  Blueprint blueprint = tiny_model("llama", kQ8_0);
  const auto plain = blueprint.open();
  blueprint.keys["llama.rope.scaling.type"] = "yarn";
  blueprint.keys["llama.rope.scaling.factor"] = 4.0f;
  blueprint.keys["llama.rope.scaling.original_context_length"] = 2048u;
  blueprint.keys["llama.rope.freq_base"] = 5e5f;
  const auto scaled = blueprint.open();

  const Model overridden = load_model(*plain, {"yarn", 4, 5e5, 2048});
  EXPECT_EQ(rope_of(overridden).frequencies, rope_of(load_model(*scaled)).frequencies);
  EXPECT_FLOAT_EQ(rope_of(overridden).magnitude, 1 + 0.1f * std::log(4.0f));
  EXPECT_EQ(overridden.trained_context, 8192);

  const Model unscaled = load_model(*scaled, {.scaling = "none", .frequency_base = 1e4});
  EXPECT_EQ(rope_of(unscaled).frequencies, rope_of(load_model(*plain)).frequencies);
  EXPECT_EQ(rope_of(unscaled).magnitude, 1);
  EXPECT_EQ(unscaled.trained_context, 4096);

  EXPECT_THAT([&] { load_model(*plain, {.scaling = "ntk"}); }, ThrowsMessage<Error>(HasSubstr("\"ntk\"")));
  EXPECT_THAT([&] { load_model(*plain, {.factor = 0}); }, ThrowsMessage<Error>(HasSubstr("scaling factor")));
}

}  // namespace
}  // namespace gallop
