// The engine as a whole, on a fake model and clock: the text is plain decoding's, and the time is never much worse.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <numeric>

#include "base/log.h"
#include "draft/history_drafter.h"
#include "draft/recycle_drafter.h"
#include "engine/engine.h"
#include "engine/fakes.h"
#include "sampling/grammar_compiler.h"

namespace gallop {
namespace {

struct Reply {
  std::vector<Token> tokens;
  Stats stats;
  Ending ending;
};

Request request(Token first, int prompt_tokens, int reply_tokens, float temperature = 0) {
  std::vector<Token> prompt(prompt_tokens);
  std::ranges::iota(prompt, first);
  return {prompt, {.seed = 5, .temperature = temperature}, reply_tokens};
}

class Rig {
 public:
  struct Options {
    bool speculate = true;
    int slots = 4;
    int context = 8192;
    bool forks = true;
    FakeDrafterTraits drafter;
    double ms_a_row = 1.5;
    bool recurrent = false;
    int checkpoints = kMostCheckpoints;
  };

  explicit Rig(const Options& options)
      : drafter(options.drafter),
        runtime(options.slots, options.context, clock, options.recurrent),
        context_(options.context),
        speculator_(sources(options.speculate), CostCurve({{{1, 31.5}, {12, 48}}}), options.forks,
                    [this] { return clock; }),
        decoder_(runtime, speculator_, kFakeVocabulary),
        keeper_(decoder_, {1 << 30, 1 << 30, options.checkpoints}, 8192),
        scheduler_(decoder_, keeper_, options.slots, options.context) {
    log::set_level(log::Level::kError);
    runtime.forks = options.forks;
    runtime.cost = [slope = options.ms_a_row](int rows) { return 31.5 + slope * (rows - 1); };
  }

  Generation submit(Request request) {
    auto job = std::make_unique<Job>(std::move(request), gpt2(), Job::Limits{context_, 32},
                                     std::vector<SourceStats>(speculator_.sources().size()));
    Generation generation(job->channel());
    scheduler_.submit(std::move(job));
    return generation;
  }

  static Reply collect(Generation generation) {
    for (std::vector<Token> tokens;;) {
      const Update update = generation.next(std::chrono::minutes(1)).value();
      tokens.append_range(update.tokens);
      if (update.ending) return {tokens, update.stats, *update.ending};
    }
  }

  Reply run(Request request) { return collect(submit(std::move(request))); }

  // Of a new reply, against plain decoding.
  double speedup(int tokens) {
    const double start = clock;
    run(request(++prompts_, 1, tokens));
    return 31.5 * tokens / (clock - start);
  }

  int64_t cache_searches() const { return keeper_.searches(); }

  double clock = 0;
  FakeDrafterTraits drafter;
  FakeRuntime runtime;

 private:
  std::vector<Source> sources(bool speculate) {
    std::vector<Source> all;
    if (!speculate) return all;
    all.push_back({make_history_drafter(4)});
    all.push_back({std::make_unique<FakeDrafter>(drafter, clock),
                   DrafterAccount(CostCurve({{{1, drafter.ms}, {12, drafter.ms}}}))});
    all.push_back({make_recycle_drafter()});
    return all;
  }

  int context_;
  Token prompts_ = 0;
  Speculator speculator_;
  Decoder decoder_;
  Keeper keeper_;
  Scheduler scheduler_;
};

std::vector<Request> mixed_requests() {
  return {request(1, 5, 150),       request(2, 300, 90, 0.8F), request(3, 1, 200, 0.8F),
          request(1, 5, 170, 1.5F), request(4, 70, 1),         request(2, 280, 60)};
}

void expect_plain_text(const Rig::Options& options) {
  Rig plain({.speculate = false, .slots = 1});
  Rig rig(options);
  std::vector<Generation> running;
  for (const Request& each : mixed_requests()) running.push_back(rig.submit(each));
  int accepted = 0;
  for (size_t i = 0; i < running.size(); ++i) {
    const Reply reply = Rig::collect(std::move(running[i]));
    EXPECT_EQ(reply.tokens, plain.run(mixed_requests()[i]).tokens) << "request " << i;
    EXPECT_EQ(reply.ending.reason, StopReason::kLength);
    accepted += reply.stats.accepted();
  }
  EXPECT_GT(accepted, 100);
}

TEST(Text, IsPlainDecodingsWithTrees) { expect_plain_text({}); }
TEST(Text, IsPlainDecodingsWithChains) { expect_plain_text({.forks = false}); }
TEST(Text, IsPlainDecodingsWhenJobsMustMakeRoom) { expect_plain_text({.context = 400}); }
TEST(Text, IsPlainDecodingsWhenHybridsMustMakeRoom) { expect_plain_text({.context = 400, .recurrent = true}); }
TEST(Text, IsPlainDecodingsWithNoCheckpoints) {
  expect_plain_text({.context = 400, .recurrent = true, .checkpoints = 0});
}

TEST(Text, EndsWhereTheContextDoes) {
  const Reply reply = Rig({.context = 100}).run(request(1, 60, 500));
  EXPECT_EQ(reply.tokens.size(), 40);
  EXPECT_EQ(reply.ending.reason, StopReason::kLength);
}

TEST(Cache, ASecondTurnReadsOnlyWhatIsNew) {
  Rig rig({});
  Request turn = request(1, 100, 20);
  turn.prompt.append_range(rig.run(turn).tokens);
  rig.run(request(500, 30, 5));
  turn.prompt.append_range(std::vector<Token>{7, 8, 9});
  const Reply reply = rig.run(turn);
  EXPECT_EQ(reply.stats.cached_tokens, 119);
  EXPECT_EQ(reply.stats.prompt_tokens, 4);
  EXPECT_EQ(reply.tokens, Rig({.speculate = false}).run(turn).tokens);
}

TEST(Cache, RequestsThatArriveTogetherReadTheirCommonTextOnce) {
  for (const bool recurrent : {false, true}) {
    Rig rig({.speculate = false, .recurrent = recurrent});
    std::vector<Request> requests(4, request(1, 3000, 4));
    std::vector<Generation> running;
    for (Token last = 0; Request& each : requests) {
      each.prompt.resize(1900);
      each.prompt.push_back(++last);
      running.push_back(rig.submit(each));
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(Rig::collect(std::move(running[i])).tokens, Rig({.speculate = false}).run(requests[i]).tokens);
    }
    EXPECT_LT(rig.runtime.rows_run, 2000);
  }
}

TEST(Cache, IsSearchedOnceForARequestThatSharesNothingWithThoseRunning) {
  Rig rig({.speculate = false, .recurrent = true});
  Generation first = rig.submit(request(1, 100, 50));
  rig.run(request(2, 100, 50));
  Rig::collect(std::move(first));
  EXPECT_EQ(rig.cache_searches(), 2);
}

TEST(Fairness, AShortPromptDoesNotWaitForALongOne) {
  Rig rig({.speculate = false, .context = 1 << 16});
  std::latch submitted(1);
  std::optional<Generation> brief;
  int rows_until_its_reply = 0;
  rig.runtime.cost = [&](int) {
    submitted.wait();
    if (rows_until_its_reply == 0 && brief->next({})) rows_until_its_reply = rig.runtime.rows_run;
    return 1.0;
  };
  Generation lengthy = rig.submit(request(1, 10000, 1));
  brief.emplace(rig.submit(request(2, 50, 1)));
  submitted.count_down();
  Rig::collect(std::move(lengthy));
  EXPECT_THAT(rows_until_its_reply, testing::AllOf(testing::Gt(0), testing::Le(3 * kMaxPassRows)));
}

// Each token of this grammar is dearer than the last, until its request fails.
TEST(Fairness, ASlowGrammarSitsOutWhileOthersGoOn) {
  constexpr int kTokens = 3000;
  Rig rig({.speculate = false});
  std::latch submitted(1);
  std::optional<Generation> slow;
  bool slow_failed_first = false;
  int passes = 0;
  rig.runtime.cost = [&](int) {
    submitted.wait();
    if (++passes == kTokens) slow_failed_first = slow->next({}).value().ending.has_value();
    return 0.01;
  };
  Request ambiguous = request(1, 5, kTokens, 1);
  ambiguous.guidance.grammar = GrammarCompiler(gpt2()).compile("root ::= s \"\\t\"\ns ::= s s | [!-~]");
  Generation plain = rig.submit(request(2, 5, kTokens));
  slow.emplace(rig.submit(std::move(ambiguous)));
  submitted.count_down();
  Rig::collect(std::move(plain));
  EXPECT_FALSE(slow_failed_first);
}

TEST(Cache, IsNotSharedBetweenOwners) {
  for (const bool recurrent : {false, true}) {
    Rig rig({.slots = 1, .recurrent = recurrent});
    Request turn = request(1, 100, 5);
    rig.run(turn);
    turn.owner = 7;
    EXPECT_EQ(rig.run(turn).stats.cached_tokens, 0);
    turn.owner = 0;
    EXPECT_GT(rig.run(turn).stats.cached_tokens, 90);
  }
}

TEST(Faults, StateThatGaveBadLogitsIsNotUsedAgain) {
  Rig rig({.recurrent = true});
  rig.runtime.poison = 9;
  EXPECT_EQ(rig.run(request(9, 100, 5)).ending.reason, StopReason::kFailure);
  EXPECT_EQ(rig.run(request(9, 100, 5)).stats.cached_tokens, 0);
}

TEST(Faults, BadLogitsFailOnlyTheirOwnRequest) {
  Rig rig({});
  rig.runtime.poison = 9;
  Generation healthy = rig.submit(request(1, 5, 100));
  const Reply poisoned = rig.run(request(9, 5, 100));
  EXPECT_EQ(poisoned.ending.reason, StopReason::kFailure);
  EXPECT_THAT(poisoned.ending.detail, testing::HasSubstr("not finite"));
  EXPECT_TRUE(poisoned.tokens.empty());
  EXPECT_EQ(Rig::collect(std::move(healthy)).tokens, Rig({.speculate = false}).run(request(1, 5, 100)).tokens);
}

TEST(Faults, ABrokenDrafterIsSwitchedOff) {
  Rig rig({.drafter = {.broken = true}});
  EXPECT_EQ(rig.run(request(1, 5, 100)).tokens, Rig({.speculate = false}).run(request(1, 5, 100)).tokens);
  EXPECT_EQ(rig.drafter.calls, 1);
}

TEST(Faults, ACancelledRequestGivesUpItsSlot) {
  Rig rig({.speculate = false, .slots = 1, .context = 1 << 20});
  rig.submit(request(1, 5, 1 << 19)).next(std::chrono::minutes(1));
  EXPECT_EQ(rig.run(request(2, 5, 3)).tokens.size(), 3);
  EXPECT_LT(rig.runtime.rows_run, 1 << 19);
}

// The best fixed chain for this drafter has five drafts, and gives 2.37.
TEST(Speed, AGoodDrafterGivesNearlyAllThatItCan) { EXPECT_GT(Rig({}).speedup(1500), 2.25); }

TEST(Speed, AWrongDrafterCostsLittle) { EXPECT_GT(Rig({.drafter = {.accuracy = 0}}).speedup(500), 0.97); }
TEST(Speed, ADearDrafterCostsLittle) { EXPECT_GT(Rig({.drafter = {.accuracy = 0.9, .ms = 40}}).speedup(500), 0.97); }

TEST(Speed, OnlyAChainIsDraftedIfOnlyAChainCanBeVerified) {
  for (const bool forks : {true, false}) {
    Rig rig({.forks = forks, .drafter = {.ms = 0.1}});
    rig.run(request(1, 5, 500, 1.5F));
    EXPECT_GT(rig.drafter.calls, 100);
    EXPECT_EQ(rig.drafter.nodes > rig.drafter.calls, forks);
  }
}

TEST(Speed, RowsThatTurnOutDearAreSoonGivenUp) {
  Rig rig({.ms_a_row = 31.5});
  rig.speedup(100);
  EXPECT_GT(rig.speedup(1000), 0.97);
}

TEST(Speed, ARestingDrafterResumesWhenItPays) {
  Rig rig({.drafter = {.accuracy = 0}});
  rig.speedup(1000);
  EXPECT_LT(rig.drafter.calls, 200);
  rig.drafter.accuracy = 0.8;
  rig.speedup(700);
  EXPECT_GT(rig.speedup(500), 2);
}

TEST(Speed, ARepeatedReplyComesFromHistory) {
  Rig rig({.drafter = {.accuracy = 0}});
  rig.run(request(1, 5, 400));
  const Stats stats = rig.run(request(1, 5, 400)).stats;
  EXPECT_GT(stats.tokens_per_step(), 8);
  EXPECT_GT(stats.sources[0].accepted, 300);
}

}  // namespace
}  // namespace gallop
