// A drafter that lost its state at a checkpoint would leave the text right, and show only in what it guesses.
#include <gtest/gtest.h>

#include <fstream>

#include "engine/keeper.h"
#include "engine/trained_hybrid.h"

namespace gallop {
namespace {

class Resuming : public testing::TestWithParam<DraftSource>, protected TrainedHybrid {
 protected:
  Resuming()
      : TrainedHybrid({.draft_model = GetParam() == DraftSource::kMtp ? "" : kHybridDflashFile,
                       .threads = 1,
                       .draft_sources = std::set{GetParam()}}) {}

  Stats run(std::string_view prompt, int tokens) {
    slot_.job = make_job({tokenizer_.encode(prompt), {.temperature = 0}, tokens}, speculator_);
    slot_.observed = common_prefix(slot_.cached, slot_.job->reusable().text);
    keeper_.resume(slot_);
    slot_.job->start(0, static_cast<int>(slot_.cached.size()));
    while (!slot_.job->ended()) {
      decoder_.step({{&slot_}}, kMaxDrafts);
      keeper_.note_step(slot_);
    }
    keeper_.keep(slot_);
    return slot_.job->stats();
  }

  // The drafter is always asked, as it has no account.
  std::vector<Source> drafter() {
    std::vector<Source> sources;
    sources.push_back({std::move(load_sources().front().drafter)});
    return sources;
  }

  Speculator speculator_{drafter(), CostCurve({{{1, 1}, {12, 1}}}), true, [now = 0.0]() mutable { return ++now; }};
  Decoder decoder_{*runtime_, speculator_, tokenizer_.size()};
  Keeper keeper_{decoder_, {1 << 30, 1 << 30}, 0};
  Slot slot_;
};

TEST_P(Resuming, TheFirstDraftsAfterASideRequestAreRight) {
  std::ifstream texts(GALLOP_ROOT "/tests/fixtures/hybrid-texts.txt");
  int replies = 0;
  int steps = 0;
  for (std::string text; texts >> text; ++replies) {
    run(text.substr(0, 20), 20);
    run("a side request", 3);
    const Stats stats = run(text.substr(0, 40), 5);
    EXPECT_EQ(stats.cached_tokens, 39);
    steps += stats.steps;
  }
  // Plain decoding takes four steps.
  EXPECT_LT(steps, 1.4 * replies);
}

INSTANTIATE_TEST_SUITE_P(, Resuming, testing::Values(DraftSource::kMtp, DraftSource::kDflash),
                         [](const auto& each) { return each.index == 0 ? "Mtp" : "Dflash"; });

}  // namespace
}  // namespace gallop
