#include "backend/ggml/share.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "base/error.h"

namespace gallop::ggml {

Layout make_layout(const Program& program, const Placement& placement, const RuntimeOptions& options) {
  Layout layout{.sequences = options.sequences, .context = options.context, .longest_chain = options.longest_chain};
  for (const auto [op, device] : std::views::zip(program.ops, placement)) {
    if (!device) continue;
    if (std::holds_alternative<ChainConvolution>(op)) layout.convolves_chains = true;
    if (const auto* attention = std::get_if<Attention>(&op)) {
      const Sight sight{attention->params.window, attention->params.drafts_see_all};
      if (!std::ranges::contains(layout.sights, sight)) layout.sights.push_back(sight);
    } else if (const auto* delta_net = std::get_if<DeltaNet>(&op)) {
      const int history = delta_net->params.taps - 1;
      if (history == 0 || (layout.recurrent && history != layout.history)) {
        fail("on ggml, all convolutions must have the same length, of at least 2");
      }
      layout.recurrent = true;
      layout.history = history;
    }
  }
  return layout;
}

std::vector<Pass> trial_passes(const Program& program, const Layout& layout) {
  const std::array<Token, kMaxPassRows> tokens{};
  std::array<int, kMaxDrafts> parents{};
  std::ranges::iota(parents, -1);
  const size_t certain = program.reading_ops > 0 ? 0 : 1;
  const size_t drafts =
      std::min<size_t>(layout.recurrent ? layout.longest_chain : kMaxDrafts, kMaxPassRows / layout.sequences - certain);
  std::vector<Branch> replies(layout.sequences, {0, std::span(tokens).first(certain), certain > 0,
                                                 std::span(tokens).first(drafts), std::span(parents).first(drafts)});
  for (int sequence = 0; Branch& branch : replies) branch.sequence = sequence++;

  Layout roomy = layout;
  roomy.context = 2 * kMaxPassRows;
  Sequences sequences(roomy);
  std::vector passes = {sequences.plan({{Branch{0, tokens, certain > 0}}}), sequences.plan(replies)};
  for (Pass& pass : passes) pass.cells = layout.cells();
  return passes;
}

Share::Share(DevicePtr place, const Layout& layout, std::span<const Op> ops)
    : device(std::move(place)),
      weights(*device, most_tensors(ops)),
      store(*device, GGML_BACKEND_BUFFER_USAGE_ANY, most_tensors(ops)),
      inputs(layout, store),
      arena(*device) {}

void Share::add_port(Value value, size_t first_stage, size_t last_stage) {
  if (port_of_.contains(value.id)) return;
  const auto found = std::ranges::find_if(ports_, [&](const Port& port) {
    return port.last_stage < first_stage && port.floats.tensor()->ne[0] == value.width;
  });
  Port& port = found != ports_.end()
                   ? *found
                   : ports_.emplace_back(TensorFloats(store.add_zeros(GGML_TYPE_F32, value.width, kMaxPassRows)));
  port.last_stage = last_stage;
  port_of_[value.id] = &port.floats;
}

void Share::clear_ports() const {
  for (const Port& port : ports_) clear_rows(port.floats.tensor(), 0, kMaxPassRows);
}

}  // namespace gallop::ggml

std::vector<std::string> gallop::find_objections(const DevicePtr& device, const Program& program,
                                                 const RuntimeOptions& options) {
  using namespace ggml;
  const Layout layout = make_layout(program, Placement(program.ops.size(), device), options);
  Share share(device, layout, program.ops);
  State state(layout, options);
  for (const Op& op : program.ops) state.add(op, share.store);
  std::vector<std::string> objections(program.ops.size());
  for (const Pass& pass : trial_passes(program, layout)) {
    for (size_t op = 0; op < program.ops.size(); ++op) {
      const Graph graph(most_tensors(std::span(program.ops).subspan(op, 1)));
      Builder builder(graph, share.weights);
      PassNodes inputs(share.inputs, pass, builder);
      Lowering lowering(program, builder, inputs, state, [&](Value value) {
        return ggml_new_tensor_2d(builder.context, GGML_TYPE_F32, value.width, std::ssize(pass.lists[Pass::kCells]));
      });
      lowering.lower(op);
      for (const Value value : operands_of(program.ops[op]).written) {
        // A head is never given all the rows of a prompt.
        if (value.id != program.logits.id || pass.outputs > 1) builder.output(lowering.value(value));
      }
      if (objections[op].empty()) objections[op] = device->objection(graph);
    }
  }
  return objections;
}
