#include "models/model.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/text.h"
#include "models/architectures.h"
#include "models/dflash_dialect.h"
#include "models/draft_target.h"

namespace gallop {
namespace {

using Record = Value (*)(Ops&, const ModelReader&, const RopeScaling&);

struct Architecture {
  std::string_view name;
  Record record;
  Record record_mtp = nullptr;
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"llama", architectures::llama},
    {"qwen2", architectures::qwen2},
    {"qwen3", architectures::qwen3},
    {"qwen3moe", architectures::qwen3moe},
    {"qwen35", architectures::qwen35, architectures::qwen35_mtp},
    {"qwen35moe", architectures::qwen35, architectures::qwen35_mtp},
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
    if (drafter_kind(file)) fail("this is a drafter, not a model; give it to -md");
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

bool has_mtp(const Gguf& file) {
  const auto* found =
      std::ranges::find(kArchitectures, file.find<std::string_view>("general.architecture"), &Architecture::name);
  return found != kArchitectures.end() && found->record_mtp != nullptr &&
         blaming(file.path(), [&] { return ModelReader(file, found->name).mtp_layer().has_value(); });
}

std::optional<DrafterKind> drafter_kind(const Gguf& file) {
  if (file.find_tensor("blk.0.attn_norm.weight") == nullptr && has_mtp(file)) return DrafterKind::kMtp;
  if (file.find<std::string_view>("general.architecture") == "eagle3") return DrafterKind::kEagle3;
  const DflashDialect* dialect = find_dflash_dialect(file);
  return dialect != nullptr ? std::optional(dialect->kind_of(file)) : std::nullopt;
}

ChainNetwork load_mtp(const Gguf& file, Program& target, const RopeOverrides& rope) {
  return blaming(file.path(), [&] {
    const Architecture& architecture = find_architecture(file);
    const ModelReader reader(file, architecture.name);
    const DraftTarget served(target);
    served.expect_width(reader.width());
    served.expect_depth(static_cast<int>(reader.layers().size()));
    Ops ops;
    const Value logits = architecture.record_mtp(ops, reader, RopeScaling(reader.keys(), rope));
    ChainNetwork network{std::move(ops).finish(logits)};
    network.head = detach_head(network.program);
    network.features = tap(target, {served.head_input()});
    return network;
  });
}

}  // namespace gallop
