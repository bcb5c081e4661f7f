#include "backend/ggml/ggml_runtime.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "backend/ggml/graph.h"
#include "base/error.h"
#include "base/text.h"

namespace gallop {
namespace ggml {
namespace {

constexpr size_t kMaxGraphs = 64;

Layout make_layout(const Program& program, const RuntimeOptions& options) {
  Layout layout{options.sequences, options.context};
  for (const Op& op : program.ops) {
    const auto* delta_net = std::get_if<DeltaNet>(&op);
    if (delta_net == nullptr) continue;
    const int history = delta_net->params.taps - 1;
    if (layout.recurrent && history != layout.history) fail("on ggml, all convolutions must have the same length");
    layout.recurrent = true;
    layout.history = history;
  }
  return layout;
}

// A pass that reaches every op, with a token and a draft.
Pass trial_pass(Layout layout) {
  constexpr std::array<Token, 1> kToken = {0};
  constexpr std::array kParent = {-1};
  layout.context = 1;
  return Sequences(layout).plan({{Branch{0, kToken, true, kToken, kParent}}});
}

SharedBlock download(const BlockPool& pool, std::span<const State::Extent> extents) {
  SharedBlock block = pool.take();
  for (const auto& [tensor, in_tensor, in_block, bytes] : extents) {
    ggml_backend_tensor_get(tensor, block.get() + in_block, in_tensor, bytes);
  }
  return block;
}

void upload_block(const SharedBlock& block, std::span<const State::Extent> extents) {
  for (const auto& [tensor, in_tensor, in_block, bytes] : extents) {
    ggml_backend_tensor_set(tensor, block.get() + in_block, in_tensor, bytes);
  }
}

class GgmlRuntime final : public Runtime {
 public:
  GgmlRuntime(Program program, const RuntimeOptions& options, ggml_backend_ptr backend)
      : program_(std::move(program)),
        layout_(make_layout(program_, options)),
        backend_(std::move(backend)),
        weights_(backend_.get(), kTensorsPerOp * program_.ops.size()),
        state_(backend_.get(), 2 * program_.ops.size(), layout_, options),
        sequences_(layout_),
        mirrors_(options.sequences),
        allocator_(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_.get()))) {
    graph_for(trial_pass(layout_));  // Loads the weights, and finds out now what the device cannot do.
    memory_ = {std::format("ggml {} {}", type_info(options.key_type).name, type_info(options.value_type).name),
               BlockPool(state_.page_bytes()), BlockPool(state_.state_bytes())};
  }

  bool takes_forks() const override { return !layout_.recurrent; }

  std::vector<std::string> describe() const override {
    ggml_backend_dev_t device = ggml_backend_get_device(backend_.get());
    std::vector<std::string> lines = {
        std::format("ggml {} on {} ({})", ggml_version(), ggml_backend_dev_name(device),
                    ggml_backend_dev_description(device)),
        std::format("weights {}, cache and state {}", format_bytes(weights_.bytes()), format_bytes(state_.bytes())),
    };
    lines.append_range(weights_.conversions());
    if (layout_.recurrent) lines.emplace_back("ggml's recurrent layers verify chains of drafts, not trees");
    return lines;
  }

  Logits verify(std::span<const Branch> branches) override {
    const size_t vocabulary = program_.logits.width;
    if (branches.empty()) return {nullptr, vocabulary};
    const Pass pass = sequences_.plan(branches);
    if (pass.lists[Pass::kTokens].empty()) return {nullptr, vocabulary};
    const Graph& graph = graph_for(pass);
    run(graph, pass);
    logits_.resize(pass.outputs * vocabulary);
    if (graph.logits) ggml_backend_tensor_get(graph.logits, logits_.data(), 0, logits_.size() * sizeof(float));
    if (!graph.features || std::ranges::none_of(branches, &Branch::wants_features)) return {logits_.data(), vocabulary};
    features_.resize(ggml_nelements(graph.features));
    ggml_backend_tensor_get(graph.features, features_.data(), 0, ggml_nbytes(graph.features));
    return {logits_.data(), vocabulary, features_.data(), static_cast<size_t>(program_.features->width)};
  }

  void commit(int sequence, std::span<const int> path) override { sequences_.commit(sequence, path); }

  int truncate(int sequence, int length) override {
    const int remaining = sequences_.truncate(sequence, length);
    if (remaining == 0) state_.clear(sequence);
    keep_mirrors(sequence, remaining);
    return remaining;
  }

  const SnapshotMemory& memory() const override { return memory_; }

  Snapshot save(int sequence) override {
    const std::span cells = sequences_.settled(sequence);
    std::vector<SharedBlock>& pages = mirrors_[sequence];
    for (const std::span page : cells | std::views::chunk(kPageTokens) | std::views::drop(pages.size())) {
      pages.push_back(download(memory_.pages, state_.page_extents(page)));
    }
    Snapshot snapshot{static_cast<int>(cells.size()), pages};
    if (layout_.recurrent) snapshot.state = download(memory_.states, state_.state_extents(sequence));
    keep_mirrors(sequence, snapshot.length);
    return snapshot;
  }

  void restore(int sequence, const Snapshot& snapshot) override {
    keep_mirrors(sequence, snapshot.length);
    const auto held = std::ranges::mismatch(mirrors_[sequence], snapshot.pages).in2 - snapshot.pages.begin();
    sequences_.refill(sequence, static_cast<int>(held) * kPageTokens, snapshot.length);
    const std::span cells = sequences_.settled(sequence);
    if (!cells.empty()) state_.reach(std::ranges::max(cells) + 1);
    const auto pages = std::views::zip(snapshot.pages, cells | std::views::chunk(kPageTokens));
    for (const auto [block, page] : pages | std::views::drop(held)) upload_block(block, state_.page_extents(page));
    if (snapshot.state) upload_block(snapshot.state, state_.state_extents(sequence));
    mirrors_[sequence] = snapshot.pages;
    keep_mirrors(sequence, snapshot.length);
  }

 private:
  void keep_mirrors(int sequence, int length) {
    mirrors_[sequence].resize(std::min<size_t>(mirrors_[sequence].size(), length / kPageTokens));
  }

  // All graphs work in one buffer, so when it has to grow, the older ones are left pointing at nothing.
  const Graph& graph_for(const Pass& pass) {
    if (const auto found = graphs_.find(pass.shape()); found != graphs_.end()) return found->second;
    Graph graph = lower(program_, pass, weights_, state_);
    check_supported(graph);
    weights_.allocate();
    state_.allocate();
    const size_t before = ggml_gallocr_get_buffer_size(allocator_.get(), 0);
    const bool placed =
        ggml_gallocr_reserve(allocator_.get(), graph.nodes) && ggml_gallocr_alloc_graph(allocator_.get(), graph.nodes);
    if (ggml_gallocr_get_buffer_size(allocator_.get(), 0) != before || graphs_.size() == kMaxGraphs) graphs_.clear();
    if (!placed) fail("the device {} has no room for a pass of {} rows", name(), pass.lists[Pass::kTokens].size());
    return graphs_.emplace(pass.shape(), std::move(graph)).first->second;
  }

  void check_supported(const Graph& graph) const {
    for (const ggml_tensor* node : std::span(ggml_graph_nodes(graph.nodes), ggml_graph_n_nodes(graph.nodes))) {
      if (ggml_backend_supports_op(backend_.get(), node)) continue;
      fail("the device {} cannot run {} on {} ({})", name(), ggml_op_desc(node), node->src[0]->name,
           ggml_type_name(node->src[0]->type));
    }
  }

  void run(const Graph& graph, const Pass& pass) {
    state_.reach(pass.cells);
    for (int list = 0; list < Pass::kLists; ++list) {
      if (graph.lists[list]->buffer) upload<int32_t>(graph.lists[list], pass.lists[list]);
    }
    if (graph.mask->buffer) upload<uint16_t>(graph.mask, pass.mask);
    const ggml_status status = ggml_backend_graph_compute(backend_.get(), graph.nodes);
    if (status != GGML_STATUS_SUCCESS) fail("the device {} failed: {}", name(), ggml_status_to_string(status));
  }

  std::string_view name() const { return ggml_backend_name(backend_.get()); }

  Program program_;
  Layout layout_;
  ggml_backend_ptr backend_;
  Weights weights_;
  State state_;
  Sequences sequences_;
  SnapshotMemory memory_;
  // For each sequence, the host's copies of its leading full pages. These need not cross to or from the device again.
  std::vector<std::vector<SharedBlock>> mirrors_;
  ggml_gallocr_ptr allocator_;
  std::map<Pass::Shape, Graph> graphs_;
  std::vector<float> logits_, features_;
};

}  // namespace
}  // namespace ggml

std::unique_ptr<Runtime> make_ggml_runtime(Program program, const RuntimeOptions& options, std::string_view device,
                                           int threads) {
  return std::make_unique<ggml::GgmlRuntime>(std::move(program), options, ggml::open_device(device, threads));
}

}  // namespace gallop
