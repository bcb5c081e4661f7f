#include <algorithm>
#include <array>
#include <format>
#include <ranges>

#include "base/text.h"
#include "weights/convert/pieces.h"

namespace gallop::convert {
namespace {

struct PreTokenizer {
  std::string_view name;
  std::string_view signature;
};

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {"gpt-2", "GPT-2"},
    {"smollm", "digits; GPT-2"},
    {"llama-bpe", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                  R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+; bytes)"},
    {"qwen2", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
              R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+; bytes)"},
    {"qwen35", R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
               R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+; bytes)"},
});

// Says what a step does, leaving out the settings that change no token.
std::string signature_of(const JsonNode& step) {
  auto type = step["type"].get<std::string>();
  if (type == "ByteLevel" && !step["add_prefix_space"].get_or(false)) {
    return step["use_regex"].get_or(true) ? "GPT-2" : "bytes";
  }
  if (type == "Digits" && step["individual_digits"].get_or(false)) return "digits";
  if (type == "Split" && step["behavior"].get<std::string>() == "Isolated" && !step["invert"].get_or(false)) {
    return step["pattern"]["Regex"].get_or(type);
  }
  return type;
}

}  // namespace

std::vector<JsonNode> steps_of(const JsonNode& stage, std::string_view list_key) {
  return !stage || stage[list_key] ? stage[list_key].items() : std::vector{stage};
}

std::string recognise_pre_tokenizer(const JsonNode& tokenizer) {
  const JsonNode stage = tokenizer["pre_tokenizer"];
  const std::string signature = join(steps_of(stage, "pretokenizers") | std::views::transform(signature_of), "; ");
  const auto* found = std::ranges::find(kPreTokenizers, signature, &PreTokenizer::signature);
  if (found == kPreTokenizers.end()) {
    stage.refuse(std::format("splits text in a way ({:.300}) that is none of {}", signature,
                             join(kPreTokenizers | std::views::transform(&PreTokenizer::name), ", ")));
  }
  return std::string(found->name);
}

}  // namespace gallop::convert
