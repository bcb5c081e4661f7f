// widths MODEL [CONTEXT [CACHE_TYPE]]
// Prints what a pass of the whole model costs, by its number of rows, after CONTEXT tokens (64). Every row has logits.
#include <algorithm>
#include <array>
#include <numeric>
#include <print>
#include <random>
#include <string>
#include <vector>

#include "backend/cpu/cpu_runtime.h"
#include "base/stopwatch.h"
#include "models/model.h"

namespace gallop {
namespace {

constexpr std::array kWidths = {1, 2, 3, 4, 5, 6, 8, 12, 16, 32};
constexpr int kRepeats = 9;

void run(const char* path, int context, TensorType cache) {
  const Gguf file(path);
  Program program = load_model(file).program;
  std::mt19937 random(1);
  std::vector<Token> tokens(kMaxPassRows);
  for (Token& token : tokens) token = static_cast<Token>(random() % program.logits.width);
  std::vector<int> parents(kMaxDrafts);
  std::ranges::iota(parents, -1);
  ThreadPool pool(default_thread_count());
  const int room = context + kRepeats * static_cast<int>(kWidths.size());
  const auto runtime = make_cpu_runtime(std::move(program), {1, room, cache, cache}, pool);

  const Stopwatch prompt;
  for (int left = context; left > 0; left -= kMaxPassRows) {
    runtime->verify({{Branch{0, std::span(tokens).first(std::min(left, kMaxPassRows))}}});
  }
  std::println("prompt: {:.1f} tokens/s\n", 1000 * context / prompt.elapsed_ms());

  // The widths take turns, so that a busy spell touches them all.
  std::array<std::array<double, kRepeats>, kWidths.size()> times;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    for (size_t i = 0; i < kWidths.size(); ++i) {
      const int drafts = kWidths[i] - 1;
      std::ranges::shuffle(tokens, random);
      const Stopwatch pass;
      runtime->verify({{Branch{0, std::span(tokens).last(1), true, std::span(tokens).first(drafts),
                               std::span(parents).first(drafts)}}});
      times[i][repeat] = pass.elapsed_ms();
    }
  }
  std::println("| Rows | Median ms | Plain steps |\n| --- | --- | --- |");
  for (size_t i = 0; i < kWidths.size(); ++i) {
    std::ranges::sort(times[i]);
    std::println("| {} | {:.1f} | {:.2f} |", kWidths[i], times[i][kRepeats / 2],
                 times[i][kRepeats / 2] / times[0][kRepeats / 2]);
  }
}

}  // namespace
}  // namespace gallop

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) gallop::fail("usage: widths MODEL [CONTEXT [CACHE_TYPE]]");
  gallop::run(argv[1], argc > 2 ? std::stoi(argv[2]) : 64,
              gallop::tensor_type_from_name(argc > 3 ? argv[3] : "f16").value());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
