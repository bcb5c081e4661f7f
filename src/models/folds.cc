#include "models/folds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

namespace gallop {
namespace {

using Names = std::vector<std::string_view>;

constexpr std::string_view kPrefix = "prism.hadamard.";
constexpr std::string_view kEmbedding = "token_embd.weight";
constexpr std::string_view kHead = "output.weight";
constexpr auto kFoldable = std::to_array<std::string_view>(
    {"attn_q", "attn_k", "attn_v", "attn_qkv", "attn_gate", "attn_output", "ssm_out", "ffn_gate", "ffn_up", "ffn_down",
     "ffn_gate_exps", "ffn_up_exps", "ffn_gate_up_exps", "ffn_down_exps", "ffn_gate_shexp", "ffn_up_shexp",
     "ffn_down_shexp"});

bool is_foldable(std::string_view name) {
  const auto is_named = [&](std::string_view stem) { return name.ends_with(std::format(".{}.weight", stem)); };
  return name == kHead || (name.starts_with("blk.") && std::ranges::any_of(kFoldable, is_named));
}

void expect_text(const Metadata& keys, std::string_view key, std::string_view known) {
  const auto value = keys.get<std::string_view>(key);
  if (value != known) fail("{} is \"{}\", but Gallop knows only \"{}\"", keys.name(key), value, known);
}

// Hands out one transform for each input width.
class Transforms {
 public:
  explicit Transforms(const Metadata& keys) : keys_(keys), block_(keys.count("block_size")) {
    if (!std::has_single_bit(static_cast<unsigned>(block_))) {
      fail("{} is {}, but must be a power of two", keys.name("block_size"), block_);
    }
    expect_text(keys, "transform", "normalized-sylvester-walsh-hadamard");
    expect_text(keys, "axis", "input-last-dimension");
    const auto mode = keys.get<std::string_view>("sign_mode");
    identity_ = mode == "identity";
    if (!identity_ && mode != "explicit") {
      fail("{} is \"{}\", but must be \"explicit\" or \"identity\"", keys.name("sign_mode"), mode);
    }
    if (!identity_) read_signs();
  }

  std::shared_ptr<const Fold> of(const Tensor& tensor) {
    const int64_t width = tensor.columns();
    if (width % block_ != 0) {
      fail("{} is {}, which does not divide the {} inputs of {}", keys_.name("block_size"), block_, width, tensor.name);
    }
    if (!by_width_.contains(width)) {
      if (!identity_) fail("{} lacks {}, the input width of {}", keys_.name("sign_widths"), width, tensor.name);
      add(std::vector<float>(width, 1));
    }
    return by_width_.at(width);
  }

 private:
  void add(std::vector<float> signs) {
    const int64_t width = std::ssize(signs);
    by_width_[width] = std::make_shared<const Fold>(block_, std::move(signs));
  }

  void read_signs() {
    const auto values = keys_.get<std::vector<int32_t>>("sign_values");
    if (!std::ranges::all_of(values, [](int32_t sign) { return sign == 1 || sign == -1; })) {
      fail("{} may hold only 1 and -1", keys_.name("sign_values"));
    }
    std::span<const int32_t> rest = values;
    for (const int32_t width : keys_.get<std::vector<int32_t>>("sign_widths")) {
      if (width <= 0 || width % block_ != 0 || by_width_.contains(width)) {
        fail("{} holds {}, but needs distinct positive multiples of {}", keys_.name("sign_widths"), width, block_);
      }
      if (width > std::ssize(rest)) fail("{} is too short for its widths", keys_.name("sign_values"));
      add({rest.begin(), rest.begin() + width});
      rest = rest.subspan(width);
    }
    if (!rest.empty()) fail("{} is too long for its widths", keys_.name("sign_values"));
  }

  const Metadata& keys_;
  int block_;
  bool identity_ = false;
  std::map<int64_t, std::shared_ptr<const Fold>> by_width_;
};

// The delta net gives its heads in the file's tiled order, but `ssm_out` was folded with each key head's value heads
// side by side.
std::shared_ptr<const Fold> with_grouped_heads(Fold fold, const Metadata& model) {
  const int width = static_cast<int>(fold.signs.size());
  const int key_heads = model.count("ssm.group_count");
  const int value_heads = model.count("ssm.time_step_rank");
  if (value_heads % key_heads != 0 || width % value_heads != 0) {
    fail("{} is {}, which fits neither {} key heads nor the {} inputs of ssm_out", model.name("ssm.time_step_rank"),
         value_heads, key_heads, width);
  }
  const int group = value_heads / key_heads;
  const int head_size = width / value_heads;
  for (int i = 0; i < width; ++i) {
    const int head = i / head_size;
    fold.order.push_back((head % group * key_heads + head / group) * head_size + i % head_size);
  }
  return std::make_shared<const Fold>(std::move(fold));
}

const Tensor& listed_tensor(const Gguf& file, const std::string& list, std::string_view name) {
  const Tensor* tensor = file.find_tensor(name);
  if (tensor == nullptr) fail("{} lists {}, which the file lacks", list, name);
  return *tensor;
}

auto read_products(const Gguf& file, const Metadata& keys, const Metadata& model, Transforms& transforms) {
  const std::string list = keys.name("weight_names");
  const bool grouped = keys.get<bool>("gdn_v_grouped", false);
  decltype(Folds::products) products;
  std::map<std::shared_ptr<const Fold>, std::shared_ptr<const Fold>> grouped_twins;
  for (const std::string_view name : keys.get<Names>("weight_names")) {
    if (!is_foldable(name)) fail("{} lists {}, which cannot be folded", list, name);
    auto fold = transforms.of(listed_tensor(file, list, name));
    if (grouped && name.ends_with(".ssm_out.weight")) {
      auto& twin = grouped_twins[fold];
      if (!twin) twin = with_grouped_heads(*fold, model);
      fold = twin;
    }
    if (!products.emplace(name, std::move(fold)).second) fail("{} lists {} twice", list, name);
  }
  if (products.empty()) fail("{} is empty", list);
  return products;
}

std::shared_ptr<const Fold> read_embedding(const Gguf& file, const Metadata& keys, Transforms& transforms) {
  const std::string list = keys.name("inverse_weight_names");
  const auto names = keys.get<Names>("inverse_weight_names", Names{});
  if (names.empty()) return nullptr;
  if (names != Names{kEmbedding}) fail("{} may list only {}", list, kEmbedding);
  return transforms.of(listed_tensor(file, list, kEmbedding));
}

// Version 2 differs from version 1 only in that a rotated embedding is also the head.
void check_head(const Gguf& file, const Metadata& keys, int version, bool rotated_embedding) {
  const bool tied = version == 2;
  if (keys.get<bool>("tied_output", false) != tied) {
    fail("{} must be {} in version {}", keys.name("tied_output"), tied, version);
  }
  if ((rotated_embedding && file.find_tensor(kHead) == nullptr) != tied) {
    fail("{} is {}, but it must be 2 exactly when {} is rotated and there is no {}", keys.name("version"), version,
         kEmbedding, kHead);
  }
}

}  // namespace

Folds read_folds(const Gguf& file, const Metadata& model) {
  const auto first = file.metadata().lower_bound(kPrefix);
  if (first == file.metadata().end() || !first->first.starts_with(kPrefix)) return {};
  const Metadata keys(file, std::string(kPrefix));
  const int version = keys.integer("version", 1, 2);
  Transforms transforms(keys);
  Folds folds{read_products(file, keys, model, transforms), read_embedding(file, keys, transforms)};
  check_head(file, keys, version, folds.embedding != nullptr);
  return folds;
}

}  // namespace gallop
