#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "backend/runtime.h"
#include "models/blocks.h"
#include "models/dflash_dialect.h"
#include "models/draft_target.h"

// DFlash: Qwen3 layers whose caches hold a blend of the target's layers, and which fill in a block of masks. DFlash2
// adds convolutions and a selector, and DSpark a Markov chain.
namespace gallop {
namespace {

constexpr int kMaxCandidates = 256;

void scale(Matrix& matrix, double factor) {
  matrix.scales = {static_cast<float>(factor * (matrix.scales.empty() ? 1 : matrix.scales.front()))};
  for (float& bias : matrix.bias) bias *= static_cast<float>(factor);
}

// Zero stands for no value.
std::optional<double> find_factor(const Metadata& keys, std::string_view key) {
  return keys.get<double>(key, 0) != 0 ? std::optional(keys.positive(key)) : std::nullopt;
}

// The layers that DFlash taps unless it is told otherwise.
std::vector<int32_t> default_taps(int count, int depth) {
  if (count == 1) return {depth / 2};
  std::vector<int32_t> taps(count);
  for (int i = 0; i < count; ++i) taps[i] = static_cast<int>(std::nearbyint(1 + i * (depth - 4.0) / (count - 1)));
  return taps;
}

// What DSpark is told about the noise in each row: sines and cosines of a level, 1000 for a token and 0 for a mask.
std::vector<float> noise_levels(int rows, int width) {
  const int pairs = width / 2;
  std::vector<float> values(size_t{1} * rows * width);
  for (int row = 0; row < rows; ++row) {
    for (int pair = 0; pair < pairs; ++pair) {
      const double angle = row == 0 ? 1000 * std::pow(10000.0, -1.0 * pair / pairs) : 0;
      values[row * width + pair] = static_cast<float>(std::sin(angle));
      values[row * width + pairs + pair] = static_cast<float>(std::cos(angle));
    }
  }
  return values;
}

class Recorder {
 public:
  Recorder(const Gguf& file, const DflashDialect& dialect, Program& target)
      : file_(file),
        dialect_(dialect),
        kind_(dialect.kind_of(file)),
        model_(file, dialect.architecture),
        keys_(model_.keys()),
        own_keys_(file, keys_.name(dialect.key_prefix)),
        target_program_(target),
        target_(target),
        attention_(model_, RopeScaling(keys_, {}, Metadata::kMaxCount), {.head_norms = true}) {}

  BlockNetwork record() && {
    target_.expect_width(model_.width());
    network_.rows = std::min(own_keys_.integer("block_size", 2, Metadata::kMaxCount), kMaxDrafts);
    network_.head = target_.head_for(model_);
    record_context();
    Value x = record_embedding();
    for (const ModelReader& layer : model_.layers()) x = record_layer(layer, x);
    x = ops_.join({normed(model_, "output_norm", x)});
    if (kind_ == DrafterKind::kDflash2) x = record_selector(x);
    if (kind_ == DrafterKind::kDspark) read_markov_chain();
    model_.check_all_taken();
    network_.program = std::move(ops_).finish(x);
    return std::move(network_);
  }

 private:
  std::vector<Input> read_taps(const Matrix& blend) const {
    const bool may_lack_taps = dialect_.tap_shift != 0;
    auto taps = own_keys_.get<std::vector<int32_t>>(
        dialect_.taps_key,
        may_lack_taps ? std::optional(default_taps(blend.inputs() / model_.width(), target_.depth())) : std::nullopt);
    for (int32_t& layer : taps) layer = std::min(layer, Metadata::kMaxCount) + dialect_.tap_shift;
    if (std::ssize(taps) * model_.width() != blend.inputs()) {
      fail("{} has rows of {}, which does not fit {} layers of width {}", blend.tensor.name, blend.inputs(),
           taps.size(), model_.width());
    }
    return target_.layer_inputs(taps);
  }

  AttentionParams read_attention(const ModelReader& layer) const {
    constexpr std::string_view kPattern = "attention.sliding_window_pattern";
    AttentionParams params = attention_.params(layer);
    params.window = keys_.integer("attention.sliding_window", 0, Metadata::kMaxCount, 0);
    if (const auto sliding = keys_.find<std::vector<int32_t>>(kPattern)) {
      if (layer.layer_index() >= std::ssize(*sliding))
        fail("{} lacks layer {}", keys_.name(kPattern), layer.layer_index());
      if ((*sliding)[layer.layer_index()] == 0) params.window = 0;
    }
    // The publisher's code makes sliding layers causal unless told otherwise, and only one dialect passes that on.
    const auto stated = dialect_.states_causality ? keys_.find<bool>("attention.causal") : std::nullopt;
    params.drafts_see_all = !stated.value_or(params.window > 0 && kind_ != DrafterKind::kDflash2);
    if (const auto factor = find_factor(keys_, "attention.scale")) {
      for (float& weight : params.query_norm->weight)
        weight *= static_cast<float>(*factor * std::sqrt(params.head_size));
    }
    return params;
  }

  void record_context() {
    const Matrix blend = model_.matrix(dialect_.blend);
    network_.features = tap(target_program_, read_taps(blend));
    const Value blended = ops_.project({ops_.receive(blend.inputs())}, blend).front();
    const Input context = normed(model_, dialect_.blend_norm, blended);
    for (const ModelReader& layer : model_.layers()) {
      const auto [key, value] = ops_.project(context, layer.matrix("attn_k"), layer.matrix("attn_v"));
      ops_.remember(key, value, read_attention(layer));
    }
    ops_.end_reading();
  }

  Value record_embedding() {
    const bool is_own_key = own_keys_.find<int64_t>("mask_token_id").has_value();
    network_.mask =
        (is_own_key ? own_keys_ : Metadata(file_, "tokenizer.ggml.")).integer("mask_token_id", 0, Metadata::kMaxCount);
    if (network_.mask >= target_.vocabulary()) {
      fail("this drafter is for another vocabulary: its mask is token {}, and the model has {}", network_.mask,
           target_.vocabulary());
    }
    Matrix table = target_.embedding_for(model_);
    if (const auto factor = find_factor(keys_, "embedding_scale")) scale(table, *factor);
    const Value x = ops_.embed(std::move(table));
    return model_.has(std::format("{}1.weight", dialect_.noise_level)) ? add_noise_levels(x) : x;
  }

  Value add_noise_levels(Value x) {
    const Matrix first = model_.matrix(std::format("{}1", dialect_.noise_level));
    network_.inputs = noise_levels(network_.rows, first.inputs());
    // A gate that opens on ones is a plain SiLU.
    const Matrix ones{first.tensor, std::vector<float>(first.outputs(), 1), {0}};
    const Input hidden = ops_.swiglu({ops_.receive(first.inputs())}, first, ones);
    return ops_.project_add(hidden, model_.matrix(std::format("{}2", dialect_.noise_level)), x);
  }

  Value record_layer(const ModelReader& layer, Value x) {
    Matrix output = layer.matrix("attn_output");
    if (const auto factor = find_factor(keys_, "attention.value_scale")) scale(output, *factor);
    x = add_sublayer(layer, "attn", normed(layer, "attn_norm", x), output,
                     [&](Input input) { return attend(ops_, layer, std::move(input), read_attention(layer)); });
    return add_sublayer(
        layer, "ffn", normed(layer, dialect_.feed_forward_norm, x), layer.matrix("ffn_down"),
        [&](Input input) { return ops_.swiglu(std::move(input), layer.matrix("ffn_gate"), layer.matrix("ffn_up")); });
  }

  // Adds `output` times body(input) to the input's value, with a convolution on either side if the layer has them.
  Value add_sublayer(const ModelReader& layer, std::string_view name, const Input& input, const Matrix& output,
                     const auto& body) {
    const std::string stem = std::format("{}{}", name, dialect_.convolution);
    if (!layer.has(stem + "base")) return ops_.project_add(body(input), output, input.value);
    const int width = input.value.width;
    const int taps = static_cast<int>(layer.weights(stem + "base", 3).shape[1]);
    const std::vector<float> bases = layer.floats(stem + "base", int64_t{2} * taps * width);
    const auto middle = bases.begin() + std::ssize(bases) / 2;

    const Value whole = ops_.join({input});
    const Value shifts = ops_.project({whole}, layer.matrix(stem + "proj")).front();
    const int groups = shifts.width / (2 * taps);
    if (groups * 2 * taps != shifts.width || width % groups != 0) {
      fail("{}proj has {} rows, which do not fit {} taps over {} channels", stem, shifts.width, taps, width);
    }
    const Value before = ops_.chain_convolution({{bases.begin(), middle}, width / groups, 0, whole, shifts});
    const Value result = ops_.project(body({before}), output).front();
    return ops_.chain_convolution({{middle, bases.end()}, width / groups, taps * groups, result, shifts, input.value});
  }

  Tensor read_token_table(std::string_view name, int width) const {
    Tensor table = model_.weights(name, 2);
    target_.expect_vocabulary(name, table.rows());
    if (table.columns() != width) fail("{} has rows of {}, but needs {}", name, table.columns(), width);
    return table;
  }

  Value record_selector(Value hidden) {
    const Value weights = ops_.project({hidden}, model_.matrix(dialect_.selector)).front();
    if (const auto factor = find_factor(keys_, "logit_scale")) scale(network_.head.matrix, *factor);
    network_.refinement = Selector{
        .predecessors = read_token_table(dialect_.predecessors_name, weights.width),
        .successors = read_token_table(dialect_.successors_name, weights.width),
        .candidates =
            own_keys_.integer(std::format("{}selector_top_k", dialect_.selector_key_prefix), 1, kMaxCandidates),
        .logit_cap = static_cast<float>(find_factor(keys_, "final_logit_softcapping").value_or(0)),
    };
    return ops_.join({{hidden}, {weights}});
  }

  void read_markov_chain() {
    MarkovChain chain{.bias = model_.matrix(dialect_.markov_bias)};
    if (chain.bias.outputs() != network_.head.matrix.outputs()) {
      fail("this drafter is for another vocabulary: {} has {} tokens, and the head {}", chain.bias.tensor.name,
           chain.bias.outputs(), network_.head.matrix.outputs());
    }
    chain.states = read_token_table(std::format("{}.weight", dialect_.markov_states), chain.bias.inputs());
    if (const auto name = std::format("{}.weight", dialect_.confidence); model_.has(name)) {
      const int inputs = model_.width() + chain.bias.inputs();
      chain.confidence =
          model_.floats(name, own_keys_.get<bool>("confidence_head_with_markov", true) ? inputs : model_.width());
      chain.confidence.resize(inputs);
    }
    if (const auto name = std::format("{}.bias", dialect_.confidence); model_.has(name)) {
      chain.confidence_bias = model_.floats(name, 1).front();
    }
    network_.first_guess = own_keys_.get<bool>("sample_from_anchor", true) ? 0 : 1;
    network_.refinement = std::move(chain);
  }

  const Gguf& file_;
  const DflashDialect& dialect_;
  DrafterKind kind_;
  ModelReader model_;
  Metadata keys_, own_keys_;
  Program& target_program_;
  DraftTarget target_;
  AttentionBlock attention_;
  Ops ops_;
  BlockNetwork network_;
};

}  // namespace

BlockNetwork load_dflash(const Gguf& file, Program& target) {
  return blaming(file.path(), [&] {
    const DflashDialect* dialect = find_dflash_dialect(file);
    if (dialect == nullptr) fail("this is not a DFlash drafter");
    refuse_dflash_variants(file, *dialect);
    return Recorder(file, *dialect, target).record();
  });
}

}  // namespace gallop
