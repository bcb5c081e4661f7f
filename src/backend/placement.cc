#include "backend/placement.h"

#include <algorithm>
#include <format>
#include <map>

#include "backend/cpu/cpu_runtime.h"
#include "backend/ggml/ggml_runtime.h"
#include "base/text.h"

namespace gallop {
namespace {

// Such as "0-3, 7".
std::string as_ranges(std::span<const int> rising) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < rising.size(); first = ++last) {
    while (last + 1 < rising.size() && rising[last + 1] == rising[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(rising[first]) : std::format("{}-{}", rising[first], rising[last]));
  }
  return join(ranges, ", ");
}

std::string name_op(const Op& op, int layer, bool has_layers) {
  if (const std::vector matrices = matrices_of(op); !matrices.empty()) {
    return join(matrices | std::views::transform([](const Matrix* each) { return each->tensor.name; }), ", ");
  }
  const std::string_view kind = std::holds_alternative<DeltaNet>(op)    ? "delta net"
                                : std::holds_alternative<Attention>(op) ? "attention"
                                                                        : "a small step";
  return has_layers ? std::format("{} of layer {}", kind, layer) : std::string(kind);
}

// Returns a line for each reason.
std::vector<std::string> fall_back(const Program& program, Placement& placement, const RuntimeOptions& options) {
  std::map<DevicePtr, std::vector<std::string>> objections;
  std::map<std::string, std::vector<std::string>> fallen;
  const std::vector layers = layers_of_ops(program);
  for (size_t op = 0; op < placement.size(); ++op) {
    DevicePtr& device = placement[op];
    if (std::holds_alternative<Embed>(program.ops[op])) device = nullptr;
    if (!device) continue;
    if (!objections.contains(device)) objections[device] = find_objections(device, program, options);
    if (const std::string& reason = objections[device][op]; !reason.empty()) {
      fallen[reason].push_back(name_op(program.ops[op], layers[op], !program.layer_outputs.empty()));
      device = nullptr;
    }
  }
  for (size_t op = 0; op < placement.size(); ++op) {
    if (std::holds_alternative<Remember>(program.ops[op])) placement[op] = placement[attention_of(program, op)];
  }
  std::vector<std::string> lines;
  lines.reserve(fallen.size());
  for (const auto& [reason, ops] : fallen) {
    lines.push_back(std::format("{}, so these fall back to the CPU, which is slower: {}", reason, join(ops, ", ")));
  }
  return lines;
}

}  // namespace

std::string describe_ops(const Program& program, const std::vector<bool>& chosen) {
  const std::vector layers = layers_of_ops(program);
  const int depth = static_cast<int>(program.layer_outputs.size());
  std::vector<int> held(depth + 1), all(depth + 1);
  for (size_t op = 0; op < chosen.size(); ++op) {
    if (!has_state(program.ops[op]) && matrices_of(program.ops[op]).empty()) continue;
    ++all[layers[op]];
    held[layers[op]] += chosen[op] ? 1 : 0;
  }
  std::vector<int> whole, partial;
  for (int layer = 0; layer < depth; ++layer) {
    if (held[layer] > 0) (held[layer] == all[layer] ? whole : partial).push_back(layer);
  }
  std::vector<std::string> parts;
  if (!whole.empty()) parts.push_back("layers " + as_ranges(whole));
  if (!partial.empty()) parts.push_back("parts of layers " + as_ranges(partial));
  if (held[depth] > 0) parts.emplace_back(depth > 0 ? "the head" : held[0] == all[0] ? "all of it" : "part of it");
  return join(parts, " and ");
}

std::unique_ptr<Runtime> make_placed_runtime(Program program, Placement placement, const RuntimeOptions& options,
                                             ThreadPool& pool) {
  if (std::ranges::count(placement, nullptr) == std::ssize(placement)) {
    return make_cpu_runtime(std::move(program), options, pool);
  }
  std::vector notes = fall_back(program, placement, options);
  return ggml::make_runtime(std::move(program), placement, options, pool, std::move(notes));
}

}  // namespace gallop
