#include "weights/convert/recipe.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "weights/names.h"

namespace gallop::convert {
namespace {

using enum TensorType;
using enum Recipe::Size;

constexpr auto kRecipes = std::to_array<Recipe>({
    {"F32", 0, kF32},
    {"F16", 1, kF16},
    {"BF16", 32, kBF16},
    {"Q8_0", 7, kQ8_0},
    {"Q6_K", 18, kQ6_K},
    {"Q5_K_M", 17, kQ5_K, kMedium},
    {"Q5_K_S", 16, kQ5_K},
    {"Q5_0", 8, kQ5_0},
    {"Q4_K_M", 15, kQ4_K, kMedium},
    {"Q4_K_S", 14, kQ4_K, kSmall},
    {"Q4_0", 2, kQ4_0},
});

int layer_of(const Tensor& tensor) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = tensor.name;
  int layer = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

bool makes_values(const Tensor& tensor) {
  return tensor.name.ends_with(".attn_v.weight") || tensor.name.ends_with(".attn_qkv.weight");
}

bool stays_f32(const Tensor& tensor) {
  return tensor.rows() == 1 || tensor.name.contains("ffn_gate_inp") || tensor.name.contains("ssm_conv1d") ||
         tensor.name.ends_with("_conv_base");
}

// The first and last eighths, and every third one between.
bool is_sensitive(int index, int count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

// Gives way to smaller blocks, of no fewer bits, until they divide the row.
TensorType fitted(TensorType type, int64_t columns) {
  if (columns % type_info(type).block_weights == 0) return type;
  return fitted(type == kQ4_K ? kQ5_0 : type == kQ5_K ? kQ5_1 : type == kQ6_K ? kQ8_0 : kF16, columns);
}

class Rules {
 public:
  Rules(const Recipe& recipe, std::span<const Tensor> tensors)
      : recipe_(recipe), value_count_(std::ranges::count_if(tensors, makes_values)) {
    for (const Tensor& tensor : tensors) {
      layers_ = std::max(layers_, layer_of(tensor) + 1);
      if (tensor.name == "output.weight") head_ = "output.weight";
      if (tensor.name.ends_with("ffn_gate_inp.weight")) eight_experts_ = tensor.rows() == 8;
    }
  }

  TensorType next(const Tensor& tensor) {
    if (stays_f32(tensor)) return kF32;
    if (type_info(recipe_.base).block_weights == 1) return recipe_.base;
    return fitted(wanted(tensor), tensor.columns());
  }

 private:
  TensorType wanted(const Tensor& tensor) {
    if (tensor.name == head_) return recipe_.base == kQ8_0 ? kQ8_0 : kQ6_K;
    if (makes_values(tensor)) return for_values(values_seen_++);
    if (tensor.name.contains("ffn_down")) return for_down(layer_of(tensor));
    if (eight_experts_ && tensor.name.ends_with("attn_k.weight")) return kQ8_0;
    if (eight_experts_ && tensor.name.ends_with("attn_output.weight") && recipe_.base == kQ4_K) return kQ5_K;
    return recipe_.base;
  }

  TensorType for_values(int index) const {
    constexpr int kLayersOf70B = 80;
    if (eight_experts_) return kQ8_0;
    if (recipe_.size == kMedium && is_sensitive(index, value_count_)) return kQ6_K;
    if (recipe_.size == kSmall && index < 4) return kQ5_K;
    return recipe_.base == kQ4_K && layers_ == kLayersOf70B ? kQ5_K : recipe_.base;
  }

  TensorType for_down(int layer) const {
    if (recipe_.size == kMedium && is_sensitive(layer, layers_)) return kQ6_K;
    return recipe_.size == kSmall && layer < layers_ / 8 ? kQ5_K : recipe_.base;
  }

  const Recipe& recipe_;
  std::string_view head_ = "token_embd.weight";
  bool eight_experts_ = false;
  int layers_ = 0;
  int value_count_;
  int values_seen_ = 0;
};

}  // namespace

const Recipe& Recipe::named(std::string_view name) {
  std::string wanted = to_upper(name);
  if (wanted == "Q4_K" || wanted == "Q5_K") wanted += "_M";
  const auto* recipe = std::ranges::find(kRecipes, wanted, &Recipe::name);
  if (recipe == kRecipes.end()) {
    fail("cannot convert to '{}'; the types are {}", name, join(kRecipes | std::views::transform(&Recipe::name), ", "));
  }
  return *recipe;
}

void Recipe::assign_types(std::span<Tensor> tensors) const {
  Rules rules(*this, tensors);
  for (Tensor& tensor : tensors) tensor.type = rules.next(tensor);
}

}  // namespace gallop::convert
