#include "engine/planner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "engine/reply_text.h"

namespace gallop {
namespace {

constexpr Load kOneReply{1, 1, 100};

TEST(Planner, TakesEveryFreeRowAndNoDearOne) {
  const Planner planner(CostCurve({{{1, 10}, {4, 10}, {12, 50}}}));
  EXPECT_EQ(planner.plan(kOneReply, {{0.3F, 0.2F, 0.1F, 0.1F, 0.1F}}).drafts, 3);
  EXPECT_EQ(planner.plan(kOneReply, {{0.99F, 0.98F, 0.97F, 0.96F, 0.95F, 0.2F}}).drafts, 5);
  EXPECT_EQ(planner.plan({4, 4, 100}, {{0.9F, 0.8F}}).drafts, 0);
}

TEST(Planner, LooksPastAStepInTheCost) {
  const Planner planner(CostCurve({{{1, 10}, {2, 17}, {12, 17}}}));
  EXPECT_EQ(planner.plan(kOneReply, {{0.6F}}).drafts, 0);
  EXPECT_EQ(planner.plan(kOneReply, {{0.6F, 0.5F, 0.4F}}).drafts, 3);
}

TEST(Planner, KeepsLongContextsApartFromShortOnes) {
  Planner planner(CostCurve({{{1, 10}, {12, 20}}}));
  constexpr Load kLong{1, 1, 50000};
  for (int step = 0; step < 100; ++step) planner.record(kLong, {}, 40, 40);
  EXPECT_NEAR(planner.plain_ms(kLong), 40, 1);
  EXPECT_NEAR(planner.plain_ms(kOneReply), 10, 1e-9);
}

TEST(CostCurve, FindsTheKneeFromTwoPasses) {
  // The 1.7B on a Zen 3.
  const CostCurve curve = CostCurve::of_overlap(31.6, {6, 61.3});
  for (const auto [rows, ms] : {CostCurve::Sample{1, 31.6}, {2, 32.5}, {4, 44.3}, {8, 77}, {16, 141.2}}) {
    EXPECT_NEAR(curve.ms(rows), ms, 0.12 * ms) << rows;
  }
  EXPECT_GT(CostCurve::of_overlap(100, {6, 90}).ms(64), 150);
}

TEST(CostCurve, LearnsAShapeThroughNoiseAndABusySpell) {
  const auto truth = [](int rows) { return rows <= 4 ? 20.0 : 35.0; };
  CostCurve curve({{{1, 10}, {12, 60}}});
  std::mt19937 random(1);
  for (int step = 0; step < 1500; ++step) {
    const int rows = 1 + static_cast<int>(random() % 8);
    const double busy = step > 1400 && step < 1450 ? 2 : 1;
    curve.record(rows, truth(rows) * busy * std::uniform_real_distribution(0.9, 1.1)(random));
  }
  for (int rows = 1; rows <= 8; ++rows) EXPECT_NEAR(curve.ms(rows), truth(rows), 0.1 * truth(rows)) << rows;
}

TEST(ReplyText, HoldsBackWhatMayBeAStopString) {
  ReplyText text({"END", "\n\n", ""});
  EXPECT_EQ(text.append("an E"), std::nullopt);
  EXPECT_EQ(text.release(false), "an ");
  EXPECT_EQ(text.append("NEN"), std::nullopt);
  EXPECT_EQ(text.release(false), "EN");
  EXPECT_EQ(text.append("D\n\n"), "END");
  EXPECT_EQ(text.release(true), "");
}

TEST(ReplyText, HoldsBackPartOfACharacterUntilTheEnd) {
  ReplyText text({});
  text.append("a\xF0\x9F");
  EXPECT_EQ(text.release(false), "a");
  text.append("\x90\x8E\xC3");
  EXPECT_EQ(text.release(false), "\xF0\x9F\x90\x8E");
  EXPECT_EQ(text.release(true), "\xC3");
}

}  // namespace
}  // namespace gallop
