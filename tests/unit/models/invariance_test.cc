// Logits depend only on the tokens that lead to them: exactly on our CPU runtime, and nearly on ggml.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "models/scenario.h"
#include "models/tiny_model.h"
#include "test_devices.h"

namespace gallop {
namespace {

using enum TensorType;

constexpr int kSegment = 512;  // The CPU's attention starts a fresh softmax at each multiple of this.
constexpr int kLongPaths = 6;

struct Case {
  std::string name;
  std::string architecture;
  TensorType weights;
  TensorType keys;
  TensorType values;
  double tolerance;  // Wherever ggml is involved. Rounding to 8 bits or fewer turns a last bit into a whole step.
  std::function<void(Blueprint&)> edit = [](Blueprint&) {};
  bool repack = true;
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.name; }

void fold(Blueprint& file) { file.fold(64); }

// Where rounding is coarse, it could decide which experts a token gets. Here it gets them all.
void use_every_expert(Blueprint& file) {
  file.keys["qwen35moe.expert_used_count"] = 5u;
  file.join("ffn_gate_up_exps", {"ffn_gate_exps", "ffn_up_exps"});
  file.split_off_scales();
  file.fold(128);
}

std::vector<Case> cases() {
  return {
      {"Dense", "llama", kF32, kF32, kF32, 1e-4},
      {"DenseHalf", "qwen2", kF16, kF16, kF16, 0.02},
      {"DenseQuantised", "llama", kQ4_K, kF16, kF16, 0.05},
      {"DenseMapped", "qwen3", kQ6_K, kF16, kF16, 0.05, [](Blueprint&) {}, false},
      {"Hybrid", "qwen35", kF32, kF32, kF32, 1e-4},
      {"HybridQuantised", "qwen35", kQ5_K, kQ8_0, kQ8_0, 0.1},
      {"HybridFolded", "qwen35", kF32, kF32, kF32, 1e-4, fold},
      {"HybridTernary", "qwen35", kPQ2_0, kF16, kF16, 0.1, fold},
      {"Experts", "qwen3moe", kF32, kF32, kF32, 1e-4},
      {"HybridExperts", "qwen35moe", kF32, kF32, kF32, 1e-4},
      {"ExpertsFolded", "qwen35moe", kQ8_0, kF16, kF16, 0.1, use_every_expert},
      {"ExpertsMapped", "qwen35moe", kQ4_K, kF16, kF16, 0.1, use_every_expert, false},
      {"CacheQ8_0", "qwen3", kQ8_0, kQ8_0, kQ8_0, 0.05},
      {"CacheQ5_0Q4_1", "qwen3", kQ8_0, kQ5_0, kQ4_1, 0.15},
      {"CacheQ4_1Q5_0", "qwen3", kQ8_0, kQ4_1, kQ5_0, 0.15},
      {"CacheQ4_0", "qwen3", kQ8_0, kQ4_0, kQ4_0, 0.15},
      {"CacheQ5_1IQ4_NL", "qwen3", kQ8_0, kQ5_1, kIQ4_NL, 0.15},
      {"CacheIQ4_NLBF16", "qwen3", kQ8_0, kIQ4_NL, kBF16, 0.15},
      {"CacheBF16Q5_1", "qwen3", kQ8_0, kBF16, kQ5_1, 0.15},
  };
}

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

// RapidCheck's hundred cases would take minutes, so each test draws a few of its own.
void check(int count, int salt, const std::function<void()>& property) {
  auto params = rc::detail::configuration().testParams;
  params.seed += salt + std::hash<std::string>()(testing::UnitTest::GetInstance()->current_test_info()->name());
  params.maxSuccess = count;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

// Plain decoding, of one sequence on one thread.
class Oracle {
 public:
  Oracle(const Program& program, Backend backend, const RuntimeOptions& options) : runner_(program, backend, options) {}

  // Calls `compare` with each observation's logits and the right ones. A long path may have to be read again from its
  // start, so only some of those are followed.
  template <class Compare>
  void check(std::vector<Observation> seen, Compare compare) {
    std::ranges::stable_sort(seen, {}, &Observation::tokens);
    const auto long_count =
        std::ranges::count_if(seen, [](const auto& each) { return each.tokens.size() > kSegment / 2; });
    for (const Observation& each : seen) {
      const bool costly = each.tokens.size() > kSegment / 2 && !rewinds_ && !extends(each.tokens);
      if (costly && pick(1, static_cast<int>(long_count)) > kLongPaths) continue;
      compare(each.logits, logits_after(each.tokens));
    }
  }

 private:
  size_t shared_with(std::span<const Token> tokens) const {
    return std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin();
  }
  bool extends(std::span<const Token> tokens) const { return shared_with(tokens) == tokens_.size(); }

  std::vector<float> logits_after(std::span<const Token> tokens) {
    const int shared = static_cast<int>(std::min(shared_with(tokens), tokens.size() - 1));
    const int kept = runner_->truncate(0, shared);
    rewinds_ = rewinds_ && kept == shared;
    if (kept + 1 < std::ssize(tokens)) runner_.feed(tokens.subspan(kept, tokens.size() - 1 - kept));
    tokens_.assign_range(tokens);
    return runner_.feed(tokens.last(1));
  }

  Runner runner_;
  std::vector<Token> tokens_;
  bool rewinds_ = true;
};

class Invariance : public testing::TestWithParam<Case> {
 protected:
  static std::unique_ptr<Gguf> open(const Case& each) {
    Blueprint file = tiny_model(each.architecture, each.weights);
    each.edit(file);
    return file.open();
  }

  template <class Compare>
  void check_scenarios(Backend backend, int threads, Oracle& oracle, Compare compare) {
    const Runner runner(program_, backend, options_, threads);
    check(3, threads, [&] { oracle.check(play_scenario(*runner, pick(0, 70)), compare); });
    check(1, -threads, [&] { oracle.check(play_scenario(*runner, pick(kSegment - 12, kSegment - 1)), compare); });
  }

  void check_against_cpu(Backend backend) {
    Oracle oracle(program_, Backend::kCpu, options_);
    check_scenarios(backend, 1, oracle, [](const auto& found, const auto& wanted) {
      RC_ASSERT(relative_error(found, wanted) < GetParam().tolerance + device_tolerance());
    });
  }

  std::unique_ptr<Gguf> file_ = open(GetParam());
  Program program_ = load_model(*file_).program;
  RuntimeOptions options_{kScenarioSequences, kScenarioContext, GetParam().keys, GetParam().values, GetParam().repack};
};

TEST_P(Invariance, CpuIsExactInAnyPassOnAnyThreads) {
  Oracle oracle(program_, Backend::kCpu, options_);
  for (const int threads : {1, 2, 3, 16}) {
    SCOPED_TRACE(std::format("{} threads", threads));
    check_scenarios(Backend::kCpu, threads, oracle,
                    [](const auto& found, const auto& wanted) { RC_ASSERT(same_bits(found, wanted)); });
  }
}

// Random scenarios straddle the segment's edge only by luck.
TEST_P(Invariance, CpuTreeAcrossASegmentEqualsTokenByToken) {
  std::vector<Token> tokens(kSegment + 4);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * i % kTinyVocabulary);
  const Runner plain(program_, Backend::kCpu, options_);
  std::vector<std::vector<float>> wanted;
  wanted.reserve(tokens.size());
  for (const Token token : tokens) wanted.push_back(plain.feed({{token}}));

  // Each true token comes after a decoy with the same parent.
  constexpr int kDepth = 6;
  const std::span prompt = std::span(tokens).first(kSegment - kDepth / 2);
  std::vector<Token> drafts;
  std::vector<int> parents, path;
  for (int depth = 0; depth < kDepth; ++depth) {
    drafts.insert(drafts.end(), {depth, tokens[prompt.size() + depth]});
    parents.insert(parents.end(), 2, 2 * depth - 1);
    path.push_back(2 * depth + 1);
  }
  const Runner runner(program_, Backend::kCpu, options_, 16);
  EXPECT_TRUE(same_bits(runner.feed(prompt), wanted[prompt.size() - 1]));
  const Logits logits = runner->verify({{Branch{.drafts = drafts, .parents = parents}}});
  for (int depth = 0; depth < kDepth; ++depth) {
    EXPECT_TRUE(same_bits(logits.row(path[depth]), wanted[prompt.size() + depth])) << "depth " << depth;
  }
  runner->commit(0, path);
  EXPECT_TRUE(same_bits(runner.feed({{tokens.back()}}), wanted.back()));
}

TEST_P(Invariance, GgmlAgreesWithTheCpu) { check_against_cpu(Backend::kGgml); }

TEST_P(Invariance, ASplitAgreesWithTheCpu) { check_against_cpu(Backend::kSplit); }

INSTANTIATE_TEST_SUITE_P(Models, Invariance, testing::ValuesIn(cases()), testing::PrintToStringParamName());

}  // namespace
}  // namespace gallop
