#include "engine/measure.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "engine/clock.h"

namespace gallop {
namespace {

// Tokens that are unlike each other and the last ones, as they then choose different experts and match no cache.
class UnlikeTokens {
 public:
  explicit UnlikeTokens(int vocabulary) : vocabulary_(vocabulary) {}

  std::array<Token, kWidestMeasured + 1> next() {
    std::array<Token, kWidestMeasured + 1> tokens;
    for (Token& token : tokens) token = (last_ += 13) % vocabulary_;
    return tokens;
  }

 private:
  int vocabulary_;
  Token last_ = 1000;
};

template <class Run>
CostCurve measure(int vocabulary, const Run& run) {
  // Repeats steady the figures of a small model, and a large one would keep its user waiting.
  constexpr double kPatienceMs = 200;
  constexpr int kMostRepeats = 3;
  UnlikeTokens unlike(vocabulary);
  const auto time = [&](int rows) {
    const std::array tokens = unlike.next();
    const double start = planning_ms();
    run(tokens, rows);
    return planning_ms() - start;
  };
  const double deadline = planning_ms() + kPatienceMs;
  std::array<CostCurve::Sample, 3> samples = {{{1, INFINITY}, {4, INFINITY}, {kWidestMeasured, INFINITY}}};
  for (int repeat = 0; repeat == 0 || (repeat < kMostRepeats && planning_ms() < deadline); ++repeat) {
    for (auto& [rows, ms] : samples) ms = std::min(ms, time(rows));
  }
  return CostCurve(samples);
}

}  // namespace

Logits run_chain(Runtime& runtime, std::span<const Token> tokens) {
  std::array<int, kMaxDrafts> parents;
  std::ranges::iota(parents, -1);
  return runtime.verify(
      {{Branch{0, tokens.first(1), true, tokens.subspan(1), std::span(parents).first(tokens.size() - 1)}}});
}

CostCurve measure_costs(Runtime& runtime, int vocabulary) {
  return measure(vocabulary, [&](std::span<const Token> tokens, int rows) {
    run_chain(runtime, tokens.first(rows));
    runtime.truncate(0, 0);
  });
}

CostCurve estimate_costs(Runtime& runtime, int vocabulary, double plain_ms) {
  // Enough that arithmetic shows, on a processor that hides four behind its reading.
  constexpr int kRows = 6;
  const std::array tokens = UnlikeTokens(vocabulary).next();
  const double start = planning_ms();
  run_chain(runtime, std::span(tokens).first(kRows));
  const double wide_ms = planning_ms() - start;
  runtime.truncate(0, 0);
  return CostCurve::of_overlap(plain_ms, {kRows, wide_ms});
}

CostCurve measure_costs(Drafter& drafter, int vocabulary, int feature_width) {
  const SamplingParams sampling{.temperature = 0};
  const std::vector<float> ones(feature_width, 1);
  const std::vector<Floats> features(kWidestMeasured, ones);
  const auto run = [&](std::span<const Token> tokens, int rows) {
    // With features, the root's row is that of the token before it.
    const int length = drafter.reads_features() ? rows + 1 : rows;
    Draft draft{{0, tokens.first(length), &sampling, 0, 1}, {}, {TokenTree::kRoot}};
    draft.tree.reset(draft.context.back());
    drafter.observe({0, draft.context, length, {}, length - 1, std::span(features).first(length - 1)});
    try {
      drafter.propose({{&draft}}, 0);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is switched off when it fails on real text.
    }
    drafter.truncate(0, 0);
  };
  run(std::array<Token, 2>{}, 1);  // The first call is slow, as it touches new memory.
  return measure(vocabulary, run);
}

}  // namespace gallop
