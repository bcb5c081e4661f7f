#include "kernels/select.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <vector>

#include "kernels/every_target.h"

namespace gallop::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kSizes[] = {1, 2, 7, 16, 31, 32, 33, 64, 65, 129, 1000, 4099};

using Select = EveryTarget;
GALLOP_ON_EVERY_TARGET(Select);

std::vector<float> random_logits(int size) {
  std::mt19937 random(size);
  std::vector<float> logits(size);
  std::ranges::generate(logits, [&] { return std::normal_distribution<float>(-3, 4)(random); });
  return logits;
}

void expect_top_k_to_sort_stably(const std::vector<float>& logits) {
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Token token) { return logits[token]; });
  for (const size_t count : {0, 1, 4, 40, 900, 5000}) {
    std::vector<Candidate> best(std::min(count, logits.size()));
    top_k(logits, best);
    for (size_t i = 0; i < best.size(); ++i) {
      ASSERT_EQ(best[i].token, order[i]) << "place " << i << " of " << count << " among " << logits.size();
      ASSERT_EQ(best[i].logit, logits[order[i]]);
    }
  }
}

TEST_P(Select, TopKFindsTheLargestInAnyOrder) {
  for (const int size : kSizes) {
    std::vector<float> logits = random_logits(size);
    expect_top_k_to_sort_stably(logits);
    std::ranges::sort(logits);
    expect_top_k_to_sort_stably(logits);
    std::ranges::reverse(logits);
    expect_top_k_to_sort_stably(logits);
  }
}

TEST_P(Select, TopKPutsTheLowestIndexFirstAmongEquals) {
  for (const int size : kSizes) {
    std::vector<float> logits = random_logits(size);
    for (float& logit : logits) logit = std::round(logit / 8);
    expect_top_k_to_sort_stably(logits);
  }
}

TEST_P(Select, TopKFillsUpWithMaskedTokens) {
  for (const int size : kSizes) {
    std::vector<float> logits(size, -kInfinity);
    expect_top_k_to_sort_stably(logits);
    logits[size / 2] = logits.back() = -1e30F;
    expect_top_k_to_sort_stably(logits);
  }
}

TEST_P(Select, AllFiniteSeesABadValueAnywhere) {
  EXPECT_TRUE(all_finite({}));
  for (const int size : {1, 33, 64, 131}) {
    std::vector<float> values(size, std::numeric_limits<float>::lowest());
    EXPECT_TRUE(all_finite(values));
    for (float& value : values) {
      for (const float bad : {kInfinity, -kInfinity, std::nanf(""), -std::nanf("")}) {
        value = bad;
        ASSERT_FALSE(all_finite(values)) << bad << " at " << &value - values.data() << " of " << size;
      }
      value = std::numeric_limits<float>::max();
    }
  }
}

TEST_P(Select, LogSumExpMatchesDoublePrecision) {
  for (const int size : kSizes) {
    for (const float shift : {-500.0F, 0.0F, 500.0F}) {
      std::vector<float> logits = random_logits(size);
      for (float& logit : logits) logit += shift;
      if (size > 1) logits[size / 2] = -kInfinity;
      double sum = 0;
      for (const double logit : logits) sum += std::exp(logit - shift);
      EXPECT_NEAR(log_sum_exp(logits), shift + std::log(sum), 3e-6 + 1e-7 * std::abs(shift)) << size;
    }
  }
}

TEST_P(Select, LogSumExpCountsALongTailOfTinyTerms) {
  std::vector<float> logits(248320, -19);
  logits[0] = 0;
  EXPECT_NEAR(log_sum_exp(logits), std::log1p(248319 * std::exp(-19.0)), 1e-6);
}

TEST_P(Select, LogSumExpOfMaskedTokensIsMinusInfinity) {
  EXPECT_EQ(log_sum_exp(std::vector(40, -kInfinity)), -kInfinity);
}

}  // namespace
}  // namespace gallop::kernels
