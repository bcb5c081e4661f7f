#include "models/model.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"
#include "models/architectures.h"

namespace gallop {
namespace {

struct Architecture {
  std::string_view name;
  Value (*record)(Ops&, const ModelReader&, const RopeScaling&);
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"llama", architectures::llama},
    {"qwen2", architectures::qwen2},
    {"qwen3", architectures::qwen3},
    {"qwen3moe", architectures::qwen3moe},
    {"qwen35", architectures::qwen35},
    {"qwen35moe", architectures::qwen35moe},
});

const Architecture& find_architecture(const Gguf& file) {
  const auto name = Metadata(file, "general.").get<std::string_view>("architecture");
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  if (found == kArchitectures.end()) {
    fail("the architecture \"{}\" is not supported; Gallop runs {}", name,
         join(kArchitectures | std::views::transform(&Architecture::name), ", "));
  }
  return *found;
}

// Other runtimes obey these keys in the same architectures, and our ops cannot.
void refuse_variants(const Metadata& keys) {
  if (!keys.get<bool>("attention.causal", true)) {
    fail("{} is false, so this model does not write text", keys.name("attention.causal"));
  }
  if (keys.get<double>("attention.scale", 0) != 0) fail("{} is not supported", keys.name("attention.scale"));
  if (const auto scale = keys.get<double>("expert_weights_scale", 0); scale != 0 && scale != 1) {
    fail("{} is not supported", keys.name("expert_weights_scale"));
  }
}

}  // namespace

Model load_model(const Gguf& file, const RopeOverrides& rope) {
  return blaming(file.path(), [&] {
    const Architecture& architecture = find_architecture(file);
    const ModelReader reader(file, architecture.name);
    refuse_variants(reader.keys());
    const RopeScaling scaling(reader.keys(), rope);
    Ops ops;
    const Value logits = architecture.record(ops, reader, scaling);
    reader.check_all_taken();
    return Model{std::move(ops).finish(logits), scaling.context, reader.width()};
  });
}

}  // namespace gallop
