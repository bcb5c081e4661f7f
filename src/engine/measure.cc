#include "engine/measure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/stopwatch.h"

namespace gallop {

CostCurve measure_costs(Runtime& runtime, int vocabulary) {
  constexpr int kWidest = 12;
  // Repeats steady the figures of a small model, and a large one would keep its user waiting.
  constexpr double kPatienceMs = 300;
  constexpr int kMostRepeats = 5;
  std::array<Token, kWidest> tokens;  // Unlike each other, as they then choose different experts.
  for (int i = 0; i < kWidest; ++i) tokens[i] = (1000 + 37 * i) % vocabulary;
  std::array<int, kWidest> parents;
  std::ranges::iota(parents, -1);
  const auto time = [&](int rows) {
    const Stopwatch stopwatch;
    runtime.verify({{Branch{0, std::span(tokens).first(1), true, std::span(tokens).subspan(1, rows - 1),
                            std::span(parents).first(rows - 1)}}});
    runtime.truncate(0, 0);
    return stopwatch.elapsed_ms();
  };

  const Stopwatch patience;
  std::array<CostCurve::Sample, 3> samples = {{{1, time(1)}, {4, INFINITY}, {kWidest, INFINITY}}};
  for (int repeat = 0; repeat == 0 || (repeat < kMostRepeats && patience.elapsed_ms() < kPatienceMs); ++repeat) {
    for (auto& [rows, ms] : samples) ms = std::min(ms, time(rows));
  }
  return CostCurve(samples);
}

}  // namespace gallop
