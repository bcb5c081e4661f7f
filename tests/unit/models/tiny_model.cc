#include "models/tiny_model.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "test_devices.h"

namespace gallop {
namespace {

using enum TensorType;

constexpr uint32_t kHeads = 4;
constexpr uint32_t kKvHeads = 2;
constexpr uint32_t kHeadSize = 64;
constexpr uint32_t kHidden = 256;
constexpr uint32_t kExperts = 5;
constexpr uint32_t kKeyHeads = 2;
constexpr uint32_t kValueHeads = 8;
constexpr uint32_t kStateSize = 32;
constexpr uint32_t kTaps = 4;

// Adds tensors whose names share a prefix.
struct Builder {
  void matrix(const std::string& stem, const std::vector<int64_t>& shape) const { matrix(stem, shape, type); }
  void matrix(const std::string& stem, const std::vector<int64_t>& shape, TensorType as) const {
    floats(stem + ".weight", shape, 0, 1 / std::sqrt(static_cast<float>(shape[0]))).type = as;
  }
  void norm(const std::string& stem, int size) const { floats(stem + ".weight", {size}, 1, 0.2f); }
  Blueprint::Weights& floats(const std::string& name, const std::vector<int64_t>& shape, float mean,
                             float spread) const {
    return file.add(prefix + name, kF32, shape, mean, spread);
  }

  void attention(const std::string& architecture) const {
    const int gates = architecture.starts_with("qwen35") ? 2 : 1;
    for (const auto& [stem, heads] :
         {std::pair("attn_q", gates * kHeads), {"attn_k", kKvHeads}, {"attn_v", kKvHeads}}) {
      matrix(stem, {kTinyWidth, heads * kHeadSize});
      if (architecture == "qwen2") floats(stem + std::string(".bias"), {heads * kHeadSize}, 0, 0.5f);
    }
    matrix("attn_output", {kHeads * kHeadSize, kTinyWidth});
    if (!architecture.starts_with("qwen3")) return;
    norm("attn_q_norm", kHeadSize);
    norm("attn_k_norm", kHeadSize);
  }

  void delta_net() const {
    constexpr int kChannels = (2 * kKeyHeads + kValueHeads) * kStateSize;
    matrix("attn_qkv", {kTinyWidth, kChannels});
    matrix("attn_gate", {kTinyWidth, kValueHeads * kStateSize});
    matrix("ssm_alpha", {kTinyWidth, kValueHeads}, kF32);
    matrix("ssm_beta", {kTinyWidth, kValueHeads}, kF32);
    matrix("ssm_out", {kValueHeads * kStateSize, kTinyWidth});
    norm("ssm_norm", kStateSize);
    floats("ssm_conv1d.weight", {kTaps, kChannels}, 0, 0.5f);
    floats("ssm_a", {kValueHeads}, -0.1f, 0.02f);
    floats("ssm_dt.bias", {kValueHeads}, 0, 1);
  }

  void feed_forward(const std::string& suffix, int experts) const {
    for (const std::string stem : {"ffn_gate", "ffn_up", "ffn_down"}) {
      std::vector<int64_t> shape = {kTinyWidth, kHidden};
      if (stem == "ffn_down") std::ranges::reverse(shape);
      if (experts > 1) shape.push_back(experts);
      matrix(stem + suffix, shape);
    }
  }

  void experts(bool shared) const {
    matrix("ffn_gate_inp", {kTinyWidth, kExperts}, kF32);
    feed_forward("_exps", kExperts);
    if (!shared) return;
    matrix("ffn_gate_inp_shexp", {kTinyWidth}, kF32);
    feed_forward("_shexp", 1);
  }

  Blueprint& file;
  TensorType type;
  std::string prefix;
};

bool is_matrix(const std::string& name, const Blueprint::Weights& tensor) {
  return tensor.shape.size() > 1 && !name.contains("conv1d");
}

}  // namespace

Blueprint::Weights& Blueprint::add(const std::string& name, TensorType type, const std::vector<int64_t>& shape,
                                   float mean, float spread) {
  std::vector<float> values(std::ranges::fold_left(shape, int64_t{1}, std::multiplies()));
  std::normal_distribution<float> normal;
  for (float& value : values) value = mean + spread * normal(random);
  return tensors[name] = {type, shape, std::move(values)};
}

void Blueprint::join(const std::string& joined, const std::vector<std::string>& parts) {
  for (const std::string layer : {"blk.0.", "blk.1.", "blk.2."}) {
    for (const std::string suffix : {".weight", ".bias"}) {
      const auto name = [&](const std::string& stem) { return std::format("{}{}{}", layer, stem, suffix); };
      if (!tensors.contains(name(parts.back()))) continue;
      const Weights& first = tensors.at(name(parts.front()));
      const size_t axis = first.shape.size() > 1 ? 1 : 0;
      const int64_t experts = first.shape.size() > 2 ? first.shape[2] : 1;
      Weights whole{first.type, first.shape};
      for (int64_t expert = 0; expert < experts; ++expert) {
        for (const std::string& part : parts) {
          const std::span<const float> values = tensors.at(name(part)).values;
          whole.values.append_range(values.subspan(expert * values.size() / experts, values.size() / experts));
        }
      }
      whole.shape[axis] = first.shape[axis] * std::ssize(whole.values) / std::ssize(first.values);
      for (const std::string& part : parts) tensors.erase(name(part));
      tensors[name(joined)] = std::move(whole);
    }
  }
}

void Blueprint::fold(uint32_t block) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    const bool plain = name.starts_with("token_embd") || name.contains("_inp") || name.contains("ssm_alpha") ||
                       name.contains("ssm_beta");
    if (is_matrix(name, tensor) && !plain) names.push_back(name);
  }
  std::vector<int32_t> signs(kTinyWidth);  // Every matrix has this many inputs.
  for (int32_t& sign : signs) sign = random() % 2 == 0 ? 1 : -1;
  const std::map<std::string, GgufWriter::Value> fold = {
      {"version", 1u},
      {"block_size", block},
      {"transform", "normalized-sylvester-walsh-hadamard"},
      {"axis", "input-last-dimension"},
      {"sign_mode", "explicit"},
      {"sign_widths", std::vector<int32_t>{kTinyWidth}},
      {"sign_values", signs},
      {"weight_names", names},
      {"inverse_weight_names", std::vector<std::string>{"token_embd.weight"}},
      {"gdn_v_grouped", true},
  };
  for (const auto& [key, value] : fold) keys["prism.hadamard." + key] = value;
}

void Blueprint::split_off_scales() {
  std::map<std::string, Weights> scales;
  for (auto& [name, tensor] : tensors) {
    if (!is_matrix(name, tensor)) continue;
    Weights scale{kF32, {tensor.shape.size() > 2 ? tensor.shape[2] : 1}};
    for (const auto expert : tensor.values | std::views::chunk(tensor.shape[0] * tensor.shape[1])) {
      scale.values.push_back(std::ldexp(1.0f, -1 - static_cast<int>(random() % 4)));
      for (float& value : expert) value /= scale.values.back();
    }
    scales[name.substr(0, name.rfind('.')) + ".scale"] = std::move(scale);
  }
  tensors.merge(scales);
}

std::unique_ptr<Gguf> Blueprint::open() const {
  GgufWriter writer;
  for (const auto& [key, value] : keys) writer.set(key, value);
  for (const auto& [name, tensor] : tensors) {
    if (tensor.blocks.empty()) {
      writer.add_tensor(name, tensor.type, tensor.shape, tensor.values);
    } else {
      writer.add_tensor(name, tensor.type, tensor.shape, [&](const GgufWriter::Sink& sink) { sink(tensor.blocks); });
    }
  }
  const auto path = std::filesystem::temp_directory_path() / std::format("gallop-tiny-{}.gguf", getpid());
  writer.save(path);
  auto file = std::make_unique<Gguf>(path);
  std::filesystem::remove(path);  // The mapping outlives the name.
  return file;
}

Blueprint tiny_model(const std::string& architecture, TensorType type) {
  const bool hybrid = architecture.starts_with("qwen35");
  const uint32_t layers = hybrid ? 3 : 2;
  const std::map<std::string, GgufWriter::Value> keys = {
      {"block_count", layers},
      {"context_length", 4096u},
      {"embedding_length", uint32_t{kTinyWidth}},
      {"attention.head_count", kHeads},
      {"attention.head_count_kv", kKvHeads},
      {"attention.layer_norm_rms_epsilon", 1e-6f},
      {"rope.dimension_count", hybrid ? kHeadSize / 4 : kHeadSize},
      {"expert_used_count", 2u},
      {"full_attention_interval", 2u},
      {"ssm.conv_kernel", kTaps},
      {"ssm.state_size", kStateSize},
      {"ssm.group_count", kKeyHeads},
      {"ssm.time_step_rank", kValueHeads},
  };
  Blueprint file;
  file.keys["general.architecture"] = architecture;
  for (const auto& [key, value] : keys) file.keys[std::format("{}.{}", architecture, key)] = value;

  const Builder top{file, type};
  file.add("token_embd.weight", type, {kTinyWidth, kTinyVocabulary}, 0, 1);
  top.norm("output_norm", kTinyWidth);
  top.matrix("output", {kTinyWidth, kTinyVocabulary});
  for (uint32_t index = 0; index < layers; ++index) {
    const Builder layer{file, type, std::format("blk.{}.", index)};
    layer.norm("attn_norm", kTinyWidth);
    hybrid&& index != 1 ? layer.delta_net() : layer.attention(architecture);
    layer.norm(hybrid ? "post_attention_norm" : "ffn_norm", kTinyWidth);
    architecture.ends_with("moe") ? layer.experts(hybrid) : layer.feed_forward("", 1);
  }
  return file;
}

Runner::Runner(const Program& program, Backend backend, const RuntimeOptions& options, int threads) : pool_(threads) {
  Placement placement;
  if (backend == Backend::kGgml) placement = TestDevices("CPU").spread(program);
  if (backend == Backend::kSplit) placement = TestDevices("CPU,none,CPU").spread(program, 2);
  runtime_ = make_placed_runtime(program, placement, options, pool_);
}

std::vector<float> Runner::feed(std::span<const Token> tokens) const {
  Logits logits;
  for (const auto chunk : tokens | std::views::chunk(kMaxPassRows)) {
    logits = runtime_->verify({{Branch{.certain = chunk, .wants_logits = true}}});
  }
  return {std::from_range, logits.row(0)};
}

double relative_error(std::span<const float> found, std::span<const float> wanted) {
  double error = 0;
  double size = 0;
  for (const auto [a, b] : std::views::zip(found, wanted)) {
    error += std::pow(a - b, 2);
    size += std::pow(b, 2);
  }
  return found.size() == wanted.size() ? std::sqrt(error / size) : INFINITY;
}

}  // namespace gallop
