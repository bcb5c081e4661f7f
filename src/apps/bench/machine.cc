#include "apps/bench/machine.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <random>

#include "base/log.h"
#include "base/memory.h"
#include "base/stopwatch.h"
#include "engine/measure.h"
#include "engine/runtime_choice.h"
#include "kernels/tile.h"
#include "weights/progress.h"

namespace gallop::bench {
namespace {

constexpr int kRepeats = 7;
constexpr std::array kWidths = {1, 2, 4, 6, 8, 16};
constexpr std::array kProfiledWidths = {1, 4};

// Runs each thread through `tiles` tiles of its own, `trips` times, and returns the weights gone through in a
// nanosecond.
std::vector<double> time_products(TensorType type, int rows, int tiles, int trips, ThreadPool& pool) {
  constexpr int kColumns = 2048;
  const kernels::TileKernel kernel = *kernels::find_tile_kernel(type);
  const size_t share = tiles * kernel.tile_bytes(kColumns);
  kernels::Activations x{kernel.format, kColumns, rows};
  const Memory weights(share * pool.size()), inputs(x.bytes());
  x.data = inputs.data();
  pool.for_each(pool.size(), [&](int part) { std::memset(weights.data() + part * share, 0, share); });
  std::vector<double> speeds;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const Stopwatch stopwatch;
    pool.for_each(pool.size(), [&](int part) {
      alignas(64) float sums[64 * kernels::kMaxTileRows];
      for (int i = 0; i < tiles * trips; ++i) {
        const std::byte* tile = weights.data() + part * share + i % tiles * kernel.tile_bytes(kColumns);
        kernel.multiply(tile, x, sums, tile + kernel.lead_bytes());
      }
    });
    speeds.push_back(1e-6 * kColumns * kernel.rows * tiles * trips * pool.size() / stopwatch.elapsed_ms());
  }
  return speeds;
}

std::string part_of_model(const Op& op, int vocabulary) {
  if (const auto* project = std::get_if<Project>(&op)) {
    if (project->out.front().width == vocabulary) return "head";
    const Matrix& largest = *std::ranges::max_element(project->matrices, {}, &Matrix::outputs);
    return std::format("products, mainly {}", type_info(largest.tensor.type).name);
  }
  if (std::holds_alternative<Attention>(op)) return "attention";
  if (std::holds_alternative<DeltaNet>(op)) return "recurrence";
  return std::holds_alternative<Experts>(op) ? "experts" : "other";
}

}  // namespace

void measure_ceilings(ThreadPool& pool, Report& report) {
  log::info("measuring the machine's ceilings");
  // With one row of F32, a product does little but read.
  const int tiles = static_cast<int>((size_t{1} << 30) / kernels::find_tile_kernel(TensorType::kF32)->tile_bytes(2048));
  report.push_back(summarise("ceiling: reading memory", "GB/s",
                             time_products(TensorType::kF32, 1, divide_up(tiles, pool.size()), 1, pool),
                             Better::kNeither));
  report.back().value *= sizeof(float);
  report.push_back(summarise(std::format("ceiling: Q4_K products in cache, {}", kernels::instruction_set()), "GMAC/s",
                             time_products(TensorType::kQ4_K, 64, 1, 1000, pool), Better::kNeither));
  report.back().value *= 64;
}

void measure_passes(const BenchOptions& options, ThreadPool& pool, Report& report) {
  const Gguf file(options.serve.engine.model);
  Model model = load_model(file, options.serve.engine.rope);
  const int vocabulary = model.program.logits.width;
  std::map<std::string, double> parts;  // Milliseconds, in the latest pass.
  EngineOptions engine = options.serve.engine;
  engine.context_size = options.prompt_tokens + kRepeats * static_cast<int>(kWidths.size());
  engine.draft_sources.reset();
  engine.max_draft = kWidths.back();
  const Deployment deployment = deploy(engine, model);
  const auto runtime = make_runtime(std::move(model.program), engine, deployment, pool,
                                    [&](const Op& op, double ms) { parts[part_of_model(op, vocabulary)] += ms; });
  std::mt19937 random(1);
  std::vector<Token> tokens(kMaxPassRows);
  const auto fresh_tokens = [&](int count) {
    std::ranges::generate(tokens, [&] { return static_cast<Token>(random() % vocabulary); });
    return std::span(tokens).first(count);
  };

  constexpr double kPatienceMs = 15000;
  constexpr size_t kPrompts = 3;
  std::optional<Progress> progress;
  progress.emplace(std::format("measuring a prompt of {} tokens", options.prompt_tokens),
                   Progress::Steps(kPrompts * options.prompt_tokens));
  std::vector<double> speeds;
  for (const Stopwatch patience; speeds.size() < kPrompts && patience.elapsed_ms() < kPatienceMs;) {
    runtime->truncate(0, 0);
    const Stopwatch stopwatch;
    for (int left = options.prompt_tokens; left > 0; left -= kMaxPassRows) {
      progress->update((speeds.size() + 1) * options.prompt_tokens - left);
      runtime->verify({{Branch{0, fresh_tokens(std::min(left, kMaxPassRows)), left <= kMaxPassRows}}});
    }
    speeds.push_back(1000 * options.prompt_tokens / stopwatch.elapsed_ms());
  }
  report.push_back(summarise(std::format("prompt of {}", options.prompt_tokens), "tokens/s", speeds, Better::kHigher));

  progress.emplace(std::format("measuring passes of up to {} rows", kWidths.back()),
                   Progress::Steps(kRepeats * kWidths.size()));
  std::map<int, std::vector<double>> times;
  std::map<std::string, std::vector<double>> part_times;
  // The widths take turns, so that a busy spell touches them all.
  for (size_t turn = 0; turn < kRepeats * kWidths.size(); ++turn) {
    progress->update(turn);
    const int width = kWidths[turn % kWidths.size()];
    const std::span chain = fresh_tokens(width);
    parts.clear();
    const Stopwatch stopwatch;
    run_chain(*runtime, chain);
    times[width].push_back(stopwatch.elapsed_ms());
    if (!std::ranges::contains(kProfiledWidths, width)) continue;
    for (const auto& [part, ms] : parts) part_times[std::format("pass of {}: {}", width, part)].push_back(ms);
  }
  const size_t plain = report.size();
  for (const auto& [rows, samples] : times) {
    report.push_back(summarise(std::format("pass of {}", rows), "ms", samples, Better::kLower));
    if (rows == 1) continue;
    report.push_back(
        {std::format("pass of {}, relative", rows), "plain steps", report.back().value / report[plain].value});
  }
  for (const auto& [name, samples] : part_times) report.push_back(summarise(name, "ms", samples, Better::kNeither));
}

}  // namespace gallop::bench
