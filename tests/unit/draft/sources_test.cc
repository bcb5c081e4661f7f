#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <ranges>

#include "base/error.h"
#include "base/mapped_file.h"
#include "draft/calibrator.h"
#include "draft/draft_head.h"
#include "draft/history_drafter.h"
#include "draft/recycle_drafter.h"
#include "test_devices.h"

namespace gallop {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Tokens = std::vector<Token>;

// The offers after `context`, the surest first.
Tokens guesses(Drafter& drafter, const Tokens& context, int owner = 0) {
  const SamplingParams greedy{.temperature = 0};
  Draft draft{{0, context, &greedy, 0, 8, owner}, {}, {TokenTree::kRoot}};
  draft.tree.reset(context.back());
  drafter.propose({{&draft}}, 0);
  std::vector<int> nodes(std::from_range, std::views::iota(1, draft.tree.size()));
  std::ranges::sort(nodes, std::greater(), [&](int node) { return draft.tree[node].offers[0].chance; });
  return {std::from_range, nodes | std::views::transform([&](int node) { return draft.tree[node].token; })};
}

TEST(History, PrefersTheLongestMatchInAnySequence) {
  const auto history = make_history_drafter(2);
  history->observe({1, Tokens{1, 2, 3, 4, 5, 60, 9, 9, 4, 5, 70}, 0});
  EXPECT_THAT(guesses(*history, {1, 2, 3, 4, 5}), ElementsAre(60, 70));
  EXPECT_THAT(guesses(*history, {9, 4, 5}), ElementsAre(70, 60));
  EXPECT_THAT(guesses(*history, {8}), IsEmpty());
}

TEST(History, FollowsASequenceThatIsWoundBack) {
  const auto history = make_history_drafter(1);
  history->observe({0, Tokens{1, 2, 3, 4, 5, 6}, 0});
  history->observe({0, Tokens{1, 2, 3, 7, 8}, 3});
  EXPECT_THAT(guesses(*history, {1, 2, 3}), ElementsAre(7, 4));
  EXPECT_THAT(guesses(*history, {5, 6}), IsEmpty());
}

TEST(History, KeepsWorkingAfterItsMemoryWrapsRound) {
  const auto history = make_history_drafter(1);
  std::mt19937 random(1);
  Tokens text(600000);
  for (Token& token : text) token = static_cast<Token>(random() % 50000);
  history->observe({0, text, 0});
  EXPECT_EQ(guesses(*history, {text.end() - 40, text.end() - 1}).at(0), text.back());
}

TEST(Recycle, PrefersWhatFollowedTheSamePair) {
  const auto recycle = make_recycle_drafter();
  const std::vector<VerifiedRow> rows = {
      {1, 2, {{{10, 0.7F}, {11, 0.3F}}}}, {3, 2, {{{20, 1.0F}}}}, {4, 2, {{{20, 1.0F}}}}};
  recycle->observe({.rows = rows});
  EXPECT_THAT(guesses(*recycle, {1, 2}), ElementsAre(10, 11));
  EXPECT_EQ(guesses(*recycle, {5, 2}).at(0), 20);
  EXPECT_THAT(guesses(*recycle, {2, 1}), IsEmpty());
}

TEST(Owners, RecallOnlyTheirOwnText) {
  const std::vector<VerifiedRow> rows = {{1, 2, {{{3, 1.0F}}}}};
  for (const auto& drafter : {make_history_drafter(1), make_recycle_drafter()}) {
    drafter->observe({.context = Tokens{1, 2, 3}, .rows = rows, .owner = 1});
    EXPECT_THAT(guesses(*drafter, {1, 2}, 1), ElementsAre(3));
    EXPECT_THAT(guesses(*drafter, {1, 2}, 0), IsEmpty());
  }
}

TEST(Calibrator, ChancesComeTrueWhateverTheSourcesClaim) {
  Calibrator calibrator;
  TokenTree tree;
  std::mt19937 random(1);
  for (int step = 0; step < 2000; ++step) {
    tree.reset(0);
    tree.offer(TokenTree::kRoot, 1, 0, {0.9F});
    tree.offer(TokenTree::kRoot, 2, 1, {0.3F});
    tree[TokenTree::kRoot].consulted = 0b11;
    calibrator.score(tree, TokenTree::kRoot, true);
    calibrator.learn(tree, TokenTree::kRoot, true, std::discrete_distribution<Token>({0.2, 0.2, 0.6})(random));
  }
  EXPECT_NEAR(tree[1].chance, 0.2, 0.08);
  EXPECT_NEAR(tree[2].chance, 0.6, 0.08);
}

TEST(Calibrator, ASilenceThatIsIgnoredSetsNoReplyApart) {
  for (const bool ignored : {false, true}) {
    Calibrator calibrator;
    if (ignored) calibrator.ignore_silence_of(1);
    TokenTree tree;
    const auto chance = [&](uint8_t consulted) {
      tree.reset(0);
      tree.offer(TokenTree::kRoot, 1, 0, {0.9F});
      tree[TokenTree::kRoot].consulted = consulted;
      calibrator.score(tree, TokenTree::kRoot, true);
      return tree[1].chance;
    };
    for (Token truth = 0; truth < 20; ++truth) {
      chance(0b11);
      calibrator.learn(tree, TokenTree::kRoot, true, truth % 2);
    }
    EXPECT_EQ(chance(0b11) == chance(0b01), ignored);
  }
}

// A ternary head, whose type no device has.
class TrimmedHead : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int kWidth = 128;
  static constexpr int kVocabulary = 40000;

  static std::vector<float> random_weights() {
    std::mt19937 random(1);
    std::vector<float> weights(size_t{kWidth} * kVocabulary);
    for (float& weight : weights) weight = random() % 2 == 0 ? 1 : -1;
    return weights;
  }

  static MappedFile in_a_file(std::span<const float> values) {
    std::vector<std::byte> weights(byte_size(TensorType::kPQ2_0, std::ssize(values)));
    quantize(TensorType::kPQ2_0, values, kWidth, weights);
    const std::filesystem::path path = std::format("{}head-{}", testing::TempDir(), std::random_device()());
    std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(weights.data()), std::ssize(weights));
    MappedFile file(path);
    std::filesystem::remove(path);
    return file;
  }

  // A token's own row scores highest, if the head has it.
  bool names(Token token) {
    head_.score({std::span(&weights_[token * kWidth], kWidth), kWidth}, 1);
    std::array<Candidate, 1> best;
    return head_.best(head_.scores(0), best)[0].token == token;
  }

  std::vector<float> weights_ = random_weights();
  MappedFile file_ = in_a_file(weights_);
  ThreadPool pool_{2};
  DraftHead head_{{{}, {{"head", TensorType::kPQ2_0, {kWidth, kVocabulary}, file_.bytes()}}},
                  kVocabulary,
                  pool_,
                  TestDevices(GetParam()).last()};
};

TEST_P(TrimmedHead, FollowsTheContextAndTheTarget) {
  EXPECT_TRUE(names(77));
  EXPECT_FALSE(names(30000));
  head_.observe({0, Tokens{5, 30000}, 0, {{VerifiedRow{0, 0, {{{31000, 0.9F}, {32000, 0.001F}}}}}}});
  EXPECT_TRUE(names(30000));
  EXPECT_TRUE(names(31000));
  EXPECT_FALSE(names(32000));
  EXPECT_FALSE(names(30001));
}

TEST_P(TrimmedHead, TakesInAWholeScriptWhenMostTokensMiss) {
  std::mt19937 random(2);
  Tokens text(40);
  for (Token& token : text) token = static_cast<Token>(20480 + random() % 4096);
  head_.observe({0, text, 0});
  for (Token token = 20480; token < 24576; token += 97) EXPECT_TRUE(names(token)) << token;
  EXPECT_FALSE(names(39000));
}

TEST_P(TrimmedHead, RefusesScoresThatAreNotFinite) {
  weights_[0] = NAN;
  EXPECT_THROW(names(0), Error);
}

INSTANTIATE_TEST_SUITE_P(, TrimmedHead, testing::Values("none", "CPU"));

}  // namespace
}  // namespace gallop
