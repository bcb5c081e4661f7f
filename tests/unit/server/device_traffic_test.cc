// What crosses between the host and the devices while the tiny trained hybrid writes one long argument of a tool call.
#include <dlfcn.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <print>

#include "base/log.h"
#include "chat/grammar/reply_grammar.h"
#include "engine/decoder.h"
#include "engine/measure.h"
#include "engine/sources.h"
#include "test_devices.h"

namespace {

struct Traffic {
  double graphs_built, graphs_run, copies, bytes_sent, bytes_fetched, bytes_between;
};
Traffic traffic;
int nodes_run = 0;
bool is_inside_copy = false;

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void count_copy(double& bytes, size_t size) {
  if (is_inside_copy) return;
  ++traffic.copies;
  bytes += static_cast<double>(size);
}

}  // namespace

// These stand in front of ggml's own. Each run of a graph, and each copy, waits for its device once.
bool ggml_gallocr_alloc_graph(ggml_gallocr_t galloc, ggml_cgraph* graph) {
  ++traffic.graphs_built;
  return real(ggml_gallocr_alloc_graph, __func__)(galloc, graph);
}

ggml_status ggml_backend_graph_compute(ggml_backend_t backend, ggml_cgraph* cgraph) {
  ++traffic.graphs_run;
  for (int i = 0; i < ggml_graph_n_nodes(cgraph); ++i) {
    constexpr std::array kViews = {GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE};
    nodes_run += std::ranges::contains(kViews, ggml_graph_node(cgraph, i)->op) ? 0 : 1;
  }
  return real(ggml_backend_graph_compute, __func__)(backend, cgraph);
}

void ggml_backend_tensor_set(ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
  count_copy(traffic.bytes_sent, size);
  real(ggml_backend_tensor_set, __func__)(tensor, data, offset, size);
}

void ggml_backend_tensor_get(const ggml_tensor* tensor, void* data, size_t offset, size_t size) {
  count_copy(traffic.bytes_fetched, size);
  real(ggml_backend_tensor_get, __func__)(tensor, data, offset, size);
}

void ggml_backend_tensor_copy(const ggml_tensor* src, ggml_tensor* dst) {
  count_copy(traffic.bytes_between, ggml_nbytes(src));
  is_inside_copy = true;
  real(ggml_backend_tensor_copy, __func__)(src, dst);
  is_inside_copy = false;
}

namespace gallop {
namespace {

constexpr int kContext = 1000;
constexpr int kDepth = 7;
constexpr int kShortlist = 16;
constexpr int kStretch = 30;  // Steps. The model was trained on texts of 256 tokens.

struct Stretch {
  Traffic a_step;
  double tokens_a_step, rows_a_step;
};

class DeviceTraffic : public testing::TestWithParam<const char*> {
 protected:
  DeviceTraffic() { log::set_level(log::Level::kError); }

  void start(Guidance guidance) {
    std::string prompt;
    std::ifstream(GALLOP_ROOT "/tests/fixtures/hybrid-texts.txt") >> prompt;
    decoder_.truncate(slot_, slot_.observed = 0);
    Request request{tokenizer_.encode(prompt.substr(0, 12)), {.temperature = 0, .ignore_eos = true}, kContext};
    request.guidance = std::move(guidance);
    slot_.job = std::make_unique<Job>(request, tokenizer_, Job::Limits{kContext, kDepth}, std::vector<SourceStats>(1));
    run(1);
  }

  // The grammar has read a long argument, which the model is spared.
  Guidance inside_a_call() const {
    const std::vector<Tool> tools = {{.name = "write", .parameters = Json::parse(R"(
      {"type": "object", "properties": {"content": {"type": "string"}}, "required": ["content"]})")}};
    return {.grammar = reply_grammar(compiler_, {tools, ToolFormat::kQwenXml}),
            .prefill = "<tool_call>\n<function=write>\n<parameter=content>\n" + std::string(8000, 'x')};
  }

  Stretch run(int steps) {
    const Stats before = slot_.job->stats();
    traffic = {};
    for (int step = 0; step < steps && !slot_.job->ended(); ++step) decoder_.step({{&slot_}}, kMaxDrafts);
    EXPECT_FALSE(slot_.job->ended());
    const Stats& after = slot_.job->stats();
    const auto [built, graphs, copies, sent, fetched, between] = traffic;
    return {{built / steps, graphs / steps, copies / steps, sent / steps, fetched / steps, between / steps},
            1.0 * (after.reply_tokens - before.reply_tokens) / steps,
            1 + 1.0 * (after.sources[0].drafted - before.sources[0].drafted) / steps};
  }

  // With no account, it is asked in every step.
  std::vector<Source> drafter() {
    const DrafterSetting setting{.sequences = 1,
                                 .context = kContext,
                                 .vocabulary = tokenizer_.size(),
                                 .pool = pool_,
                                 .window = 64,
                                 .device = devices_.last()};
    std::vector<Source> sources;
    sources.push_back({std::move(loader_.load(setting).front().drafter)});
    return sources;
  }

  TestDevices devices_{GetParam()};
  Gguf file_{GALLOP_ROOT "/tests/fixtures/hybrid.gguf"};
  Tokenizer tokenizer_{file_};
  GrammarCompiler compiler_{tokenizer_};
  Program program_ = load_model(file_).program;
  SourceLoader loader_{{.draft_model = GALLOP_ROOT "/tests/fixtures/hybrid-dflash.gguf",
                        .draft_sources = std::set{DraftSource::kDflash}},
                       file_,
                       program_,
                       tokenizer_};
  ThreadPool pool_{1};
  std::unique_ptr<Runtime> runtime_ =
      devices_.load(program_, {.context = kContext, .longest_chain = kDepth, .shortlist = kShortlist}, pool_);
  Speculator speculator_{drafter(), CostCurve({{{1, 1}, {12, 1}}}), false, [now = 0.0]() mutable { return ++now; }};
  Decoder decoder_{*runtime_, speculator_, tokenizer_.size()};
  Slot slot_;
};

TEST_P(DeviceTraffic, StaysSmallAndSteadyInsideALongToolCall) {
  start({});
  EXPECT_GT(run(kStretch).a_step.graphs_built, 0);
  start({});
  const Stretch free_text = run(kStretch);
  start(inside_a_call());
  const Stretch in_call = run(kStretch);
  while (slot_.job->context().size() < kContext / 2) run(1);
  const Stretch later = run(kStretch);

  EXPECT_GT(free_text.tokens_a_step, 5);
  EXPECT_NEAR(in_call.tokens_a_step / free_text.tokens_a_step, 1, 0.05);
  EXPECT_EQ(free_text.a_step.graphs_built, 0);
  const auto places = static_cast<double>(devices_.size());
  for (const Stretch& each : {free_text, in_call, later}) {
    const auto [built, graphs, copies, sent, fetched, between] = each.a_step;
    std::println(
        "a step: {:.2f} tokens, {:.2f} graphs built, {:.1f} run, {:.1f} copies; bytes: {:.0f} sent, {:.0f} "
        "fetched, {:.0f} on or between devices",
        each.tokens_a_step, built, graphs, copies, sent, fetched, between);
    EXPECT_LE(built, 0.15);  // Only for a width that is new.
    // One for each place of the target; then the drafter's reading, its block and its head.
    EXPECT_LE(graphs, places + 3);
    EXPECT_LE(copies, 7 + 8 * places);
    EXPECT_LE(sent, 1.05 * free_text.a_step.bytes_sent);
    EXPECT_LE(between, 1.05 * free_text.a_step.bytes_between);
    // Shortlists, and not a tap or a whole row.
    EXPECT_LE(fetched, 1.01 * sizeof(float) * (each.rows_a_step * (2 * kShortlist + 1) + kDepth * (2 * 64 + 1)));
  }
}

// On a GPU, each node takes microseconds however little it does.
TEST_P(DeviceTraffic, APassHasFewNodes) {
  const std::array<Token, kDepth + 1> tokens{};
  for (const auto [rows, most] : {std::pair{1, 150}, {kDepth + 1, 171}}) {
    nodes_run = 0;
    run_chain(*runtime_, std::span(tokens).first(rows));
    EXPECT_LE(nodes_run, most) << rows << " rows";
    EXPECT_GT(nodes_run, most / 2);
  }
}

INSTANTIATE_TEST_SUITE_P(, DeviceTraffic, testing::Values("CPU", "CPU,CPU"),
                         [](const auto& each) { return each.index == 0 ? "OneDevice" : "TwoDevices"; });

}  // namespace
}  // namespace gallop
