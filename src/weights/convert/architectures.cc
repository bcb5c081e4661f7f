#include "weights/convert/architectures.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace gallop::convert {
namespace {

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"LlamaForCausalLM", "llama", describe_llama},
    {"MistralForCausalLM", "llama", describe_llama},
    {"Qwen2ForCausalLM", "qwen2", describe_qwen2},
    {"Qwen3ForCausalLM", "qwen3", describe_qwen3},
    {"Qwen3MoeForCausalLM", "qwen3moe", describe_qwen3_moe},
    {"Qwen3_5ForCausalLM", "qwen35", describe_qwen35},
    {"Qwen3_5ForConditionalGeneration", "qwen35", describe_qwen35},
    {"Qwen3_5MoeForCausalLM", "qwen35moe", describe_qwen35_moe},
    {"Qwen3_5MoeForConditionalGeneration", "qwen35moe", describe_qwen35_moe},
    {"DFlashDraftModel", "dflash", describe_dflash, /*is_drafter=*/true},
    {"DFlash2DraftModel", "dflash", describe_dflash, /*is_drafter=*/true},
});

}  // namespace

const Architecture& Architecture::of(const JsonNode& config) {
  const auto classes = config["architectures"].items();
  if (classes.empty()) config["architectures"].refuse("is missing");
  const auto class_name = classes.front().get<std::string>();
  const auto* found = std::ranges::find(kArchitectures, class_name, &Architecture::class_name);
  if (found == kArchitectures.end()) {
    fail("the architecture {} is not supported; these are: {}", class_name,
         join(kArchitectures | std::views::transform(&Architecture::class_name), ", "));
  }
  if (const JsonNode quantised = config["quantization_config"]) {
    fail("the checkpoint is already quantised ({}); convert the original F32, F16 or BF16 one",
         quantised["quant_method"].get_or<std::string>("quantization_config is set"));
  }
  return *found;
}

}  // namespace gallop::convert
