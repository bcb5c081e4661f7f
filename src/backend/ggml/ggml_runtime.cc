#include "backend/ggml/ggml_runtime.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <set>

#include "backend/cpu/cpu_runtime.h"
#include "backend/ggml/plan_cache.h"
#include "backend/ggml/recurrence.h"
#include "backend/ggml/results.h"
#include "backend/ggml/share.h"
#include "backend/ggml/snapshots.h"
#include "backend/ggml/stages.h"
#include "base/text.h"

namespace gallop::ggml {
namespace {

std::vector<bool> ops_in(const Placement& placement, const DevicePtr& place) {
  return {std::from_range, placement | std::views::transform([&](const DevicePtr& each) { return each == place; })};
}

std::string stateful_ops_on_host(const Program& program, const Placement& placement) {
  std::vector<std::string> numbers;
  for (size_t op = 0; op < placement.size(); ++op) {
    if (!placement[op] && has_state(program.ops[op])) numbers.push_back(std::to_string(op));
  }
  return join(numbers, ",");
}

class GgmlRuntime final : public Runtime {
 public:
  GgmlRuntime(Program program, const Placement& placement, const RuntimeOptions& options, ThreadPool& pool,
              std::vector<std::string> notes)
      : program_(std::move(program)),
        placement_(placement),
        notes_(std::move(notes)),
        stages_(program_, placement),
        layout_(make_layout(program_, placement, options)),
        state_(layout_, options),
        sequences_(layout_),
        host_(make_partial_cpu_runtime(program_, ops_in(placement, nullptr), options, pool)) {
    for (const auto [op, device] : std::views::zip(program_.ops, placement)) {
      if (device) state_.add(op, shares_.try_emplace(device, device, layout_, program_.ops).first->second.store);
    }
    add_ports();
    if (const DevicePtr& last = stages_.writing(program_.logits).device) {
      results_.emplace(*last, program_.logits.width, options.shortlist);
      if (results_->host_chooses()) {
        notes_.push_back(std::format("{} cannot pick a row's best logits, so whole rows are fetched", last->name()));
      }
    }
    // Lowering finds the weights, and the widest passes show now whether the devices have room.
    std::vector<Plan> widest;
    for (const Pass& pass : trial_passes(program_, layout_)) widest.push_back(lower(pass));
    for (auto& [device, share] : shares_) {
      share.weights.allocate(pool);
      share.store.allocate();
    }
    for (const Plan& plan : widest) plans_.reserve(tenants_of(plan));
    snapshots_.emplace(state_, sequences_, *host_, options, stateful_ops_on_host(program_, placement));
  }

  bool takes_forks() const override { return !layout_.recurrent; }

  std::vector<std::string> describe() const override {
    std::vector<std::string> lines;
    std::set<std::string> conversions;
    std::set<DevicePtr> told;
    for (const DevicePtr& device : placement_) {
      if (!device || !told.insert(device).second) continue;
      const Share& share = shares_.at(device);
      lines.push_back(std::format("{}, through ggml {}: {}; weights {}, cache and state {}, buffers {}", device->name(),
                                  ggml_version(), describe_ops(program_, ops_in(placement_, device)),
                                  format_bytes(share.weights.bytes()), format_bytes(share.store.bytes()),
                                  format_bytes(share.arena.bytes())));
      conversions.insert_range(share.weights.conversions());
    }
    if (const std::string ops = describe_ops(program_, ops_in(placement_, nullptr)); !ops.empty()) {
      lines.push_back(std::format("{}: {}", join(host_->describe(), "; "), ops));
    }
    lines.append_range(conversions);
    lines.append_range(notes_);
    if (layout_.recurrent) lines.emplace_back("ggml's recurrent layers verify chains of drafts, not trees");
    return lines;
  }

  Logits verify(std::span<const Branch> branches) override {
    const auto has_rows = [](const Branch& each) { return !each.certain.empty() || !each.drafts.empty(); };
    if (std::ranges::none_of(branches, has_rows)) return {};
    if (std::exchange(tainted_, false)) wipe_leftovers();
    const Pass pass = sequences_.plan(branches);
    begin_on_host(branches);
    const Plan& plan = prepare(pass);
    const std::span outputs = std::span(pass.lists[Pass::kOutputs]).first(pass.outputs);
    for (const auto [stage, graph] : std::views::zip(stages_.all(), plan.graphs)) {
      if (stage.first == stages_.tail()) host_->keep_rows(static_cast<int>(stage.first), outputs);
      if (runs(stage, pass)) run(stage, graph, pass, branches);
    }
    if (stages_.tail() == program_.ops.size()) host_->keep_rows(static_cast<int>(stages_.tail()), outputs);

    Logits logits = plan.results.logits != nullptr
                        ? results_->read(plan.results, pass.outputs)
                        : Logits{on_host(program_.logits, pass.outputs), size_t{1} * program_.logits.width};
    tainted_ = std::ranges::any_of(logits.shortlists, [](Candidate each) { return std::isnan(each.logit); });
    if (program_.features && std::ranges::any_of(branches, &Branch::wants_features)) {
      const DevicePtr& device = stages_.writing(*program_.features).device;
      logits.feature_values =
          device ? in_port(device, *program_.features, pass.rows) : on_host(*program_.features, pass.rows);
      logits.feature_width = program_.features->width;
    }
    return logits;
  }

  void commit(int sequence, std::span<const int> path) override {
    sequences_.commit(sequence, path);
    host_->commit(sequence, path);
  }

  int truncate(int sequence, int length) override {
    const int remaining = host_->truncate(sequence, sequences_.truncate(sequence, length));
    sequences_.truncate(sequence, remaining);
    if (remaining == 0) state_.clear(sequence);
    snapshots_->truncate(sequence, remaining);
    return remaining;
  }

  const SnapshotMemory& memory() const override { return snapshots_->memory(); }

  Snapshot save(int sequence) override {
    if (sequences_.awaits_replay(sequence)) {
      const Plan& plan = prepare(sequences_.plan({{Branch{sequence}}}));
      for (const auto [stage, graph] : std::views::zip(stages_.all(), plan.graphs)) {
        if (graph) stage.device->run(*graph);
      }
    }
    return snapshots_->save(sequence);
  }

  void restore(int sequence, const Snapshot& snapshot) override { snapshots_->restore(sequence, snapshot); }

 private:
  // The program, lowered for the passes of one shape.
  struct Plan {
    std::vector<std::optional<Graph>> graphs;  // For each stage.
    Results::Nodes results;
  };

  void add_ports() {
    for (size_t index = 0; const Stage& stage : stages_.all()) {
      for (const auto& [value, readers, last_stage] : stage.handovers) {
        if (stage.device) shares_.at(stage.device).add_port(value, index, last_stage);
        for (const DevicePtr& reader : readers) {
          if (reader) shares_.at(reader).add_port(value, index, last_stage);
        }
      }
      for (const Op& op : ops_of(stage)) {
        const auto* receive = std::get_if<Receive>(&op);
        if (receive != nullptr && stage.device) shares_.at(stage.device).add_port(receive->out, index, index);
      }
      ++index;
    }
  }

  std::span<const Op> ops_of(const Stage& stage) const {
    return std::span(program_.ops).subspan(stage.first, stage.end - stage.first);
  }

  bool runs(const Stage& stage, const Pass& pass) const {
    const size_t reading = program_.reading_ops;
    return pass.outputs > 0 ? stage.first >= reading : stage.first < (reading > 0 ? reading : stages_.tail());
  }

  Plan lower(const Pass& pass) {
    Plan plan;
    for (const Stage& stage : stages_.all()) {
      std::optional<Graph>& graph = plan.graphs.emplace_back();
      if (!stage.device || !runs(stage, pass)) continue;
      Share& share = shares_.at(stage.device);
      Builder builder(graph.emplace(most_tensors(ops_of(stage))), share.weights);
      PassNodes inputs(share.inputs, pass, builder);
      if (pass.rows > 0) {
        lower_ops(stage, builder, inputs, plan.results);
        continue;
      }
      for (const Op& op : ops_of(stage)) {
        if (const auto* net = std::get_if<DeltaNet>(&op)) replay(builder, inputs, *net, state_.recurrence(*net));
      }
    }
    return plan;
  }

  void lower_ops(const Stage& stage, Builder& builder, PassNodes& inputs, Results::Nodes& results) {
    const Pass& pass = inputs.pass;
    const auto port = [&](Value value) {
      Node whole = shares_.at(stage.device).port(value).tensor();
      const auto& rows = pass.lists[stages_.is_narrow(value) ? Pass::kOutputs : Pass::kCells];
      return builder.rows_of(whole, 0, std::ssize(rows));
    };
    Lowering lowering(program_, builder, inputs, state_, port);
    std::set<int> narrowed;
    const auto narrow = [&](Value value) {
      if (!stages_.is_narrow(value) && narrowed.insert(value.id).second) lowering.narrow(value);
    };
    for (size_t op = stage.first; op < stage.end && (op < stages_.tail() || pass.outputs > 0); ++op) {
      const auto [read, written] = operands_of(program_.ops[op]);
      if (op >= stages_.tail()) std::ranges::for_each(read, narrow);
      lowering.lower(op);
      for (const Handover& each : stage.handovers) {
        if (!std::ranges::contains(written, each.value.id, &Value::id)) continue;
        if (!std::holds_alternative<Receive>(program_.ops[op]))
          builder.store(lowering.value(each.value), port(each.value));
      }
    }
    if (pass.outputs == 0 || &stage != &stages_.writing(program_.logits)) return;
    narrow(program_.logits);
    results = results_->add(builder, lowering.value(program_.logits));
  }

  std::vector<Tenant> tenants_of(const Plan& plan) {
    std::vector<Tenant> tenants;
    for (const auto [stage, graph] : std::views::zip(stages_.all(), plan.graphs)) {
      if (graph) tenants.push_back({*graph, shares_.at(stage.device).arena});
    }
    return tenants;
  }

  // Sends the devices a pass's inputs, and returns its graphs.
  const Plan& prepare(const Pass& pass) {
    pass.pack(packed_);
    for (const auto& [device, share] : shares_) share.inputs.send(pass, packed_);
    state_.reach(pass.cells);
    const std::vector shape = pass.shape();
    if (const Plan* known = plans_.find(shape)) return *known;
    Plan plan = lower(pass);
    const std::vector tenants = tenants_of(plan);
    return plans_.add(shape, std::move(plan), tenants);
  }

  // The host must have the same rows as the devices, which run a chain that grows from its start.
  void begin_on_host(std::span<const Branch> branches) {
    host_branches_.assign_range(branches);
    for (Branch& branch : host_branches_) {
      if (layout_.recurrent) branch.old_drafts = 0;
      if (!receives_on_host_) branch.inputs = {};
    }
    host_->begin(host_branches_);
  }

  void run(const Stage& stage, const std::optional<Graph>& graph, const Pass& pass, std::span<const Branch> branches) {
    if (graph) {
      for (const Op& op : ops_of(stage)) {
        if (const auto* receive = std::get_if<Receive>(&op))
          send_inputs(branches, shares_.at(stage.device).port(receive->out));
      }
      stage.device->run(*graph);
    } else {
      host_->run(static_cast<int>(stage.first), static_cast<int>(stage.end),
                 stage.first < stages_.tail() ? pass.rows : pass.outputs);
    }
    for (const auto& [value, readers, last_stage] : stage.handovers) {
      for (const DevicePtr& reader : readers) {
        move(value, stages_.is_narrow(value) ? pass.outputs : pass.rows, stage.device, reader);
      }
    }
  }

  static void send_inputs(std::span<const Branch> branches, TensorFloats& port) {
    for (size_t sent = 0; const Branch& branch : branches) {
      port.write(sent, branch.inputs);
      sent += branch.inputs.size();
    }
  }

  void move(Value value, int rows, const DevicePtr& from, const DevicePtr& to) {
    if (!from) {
      staging_.clear();
      for (int row = 0; row < rows; ++row) staging_.append_range(host_->row(value, row));
    }
    const Floats floats = from ? in_port(from, value, rows) : Floats(staging_);
    if (to) return shares_.at(to).port(value).write(0, floats);
    const std::span fetched = floats.on_host();
    for (int row = 0; row < rows; ++row) {
      std::ranges::copy(fetched.subspan(size_t{1} * row * value.width, value.width), host_->row(value, row).begin());
    }
  }

  Floats in_port(const DevicePtr& device, Value value, size_t rows) const {
    return {shares_.at(device).port(value), 0, rows * value.width};
  }

  Floats on_host(Value result, size_t rows) const {
    return std::span(host_->row(result, 0).data(), rows * result.width);
  }

  // A NaN spreads from a cell even if the mask hides it, and from a port through the rows that pad a pass.
  void wipe_leftovers() const {
    for (const auto& [first, count] : sequences_.free_runs()) state_.clear_cells(first, count);
    for (const auto& [device, share] : shares_) share.clear_ports();
  }

  Program program_;
  Placement placement_;
  std::vector<std::string> notes_;
  Stages stages_;
  Layout layout_;
  State state_;
  Sequences sequences_;
  std::unique_ptr<PartialRuntime> host_;
  bool receives_on_host_ = std::ranges::any_of(std::views::zip(program_.ops, placement_), [](const auto& each) {
    return std::holds_alternative<Receive>(std::get<0>(each)) && !std::get<1>(each);
  });
  std::map<DevicePtr, Share> shares_;
  std::optional<Results> results_;  // Unless the host gives the logits.
  std::optional<Snapshots> snapshots_;
  PlanCache<std::vector<int>, Plan> plans_;
  bool tainted_ = false;
  std::vector<Branch> host_branches_;
  std::vector<int32_t> packed_;
  std::vector<float> staging_;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(Program program, const Placement& placement, const RuntimeOptions& options,
                                      ThreadPool& pool, std::vector<std::string> notes) {
  return std::make_unique<GgmlRuntime>(std::move(program), placement, options, pool, std::move(notes));
}

}  // namespace gallop::ggml
