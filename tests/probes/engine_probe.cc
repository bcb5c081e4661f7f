// engine_probe MODEL [DRAFTER] < SCRIPT
// Takes a trained drafter through rounds of drafting, and prints its best logits. The script has a list of rounds for
// each sequence, and the sequences share their passes. In a round, the tokens `known` join the context and the drafter
// is asked about its end, then about each token of `chain` in turn. The model verifies the chain and keeps the first
// `accepted` tokens of it. For each sequence, round and question there is {tokens, logits, kind} in the output.
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

#include "engine/sources.h"
#include "test_devices.h"

namespace gallop {
namespace {

using nlohmann::json;

constexpr int kContext = 4096;

// By sequence, since the last round. A function, as a global's constructor could throw.
std::map<int, json>& answers() {
  static std::map<int, json> by_sequence;
  return by_sequence;
}

struct Sequence {
  std::vector<Token> context, chain;
  int read = 0, observed = 0;
  Draft draft;
};

class Rehearsal {
 public:
  Rehearsal(Runtime& model, Drafter& drafter, int sequences)
      : model_(model), drafter_(drafter), sequences_(sequences) {}

  void play(const json& script, size_t round) {
    std::vector<Draft*> drafts;
    for (int index = 0; Sequence& sequence : sequences_) {
      const json& step = script[index][round];
      sequence.context.append_range(step["known"].get<std::vector<Token>>());
      sequence.chain = step["chain"].get<std::vector<Token>>();
      catch_up(index);
      sequence.draft = {{index++, sequence.context, &sampling_, 0, kMaxDrafts}};
      sequence.draft.tree.reset(sequence.context.back());
      drafts.push_back(&sequence.draft);
    }
    for (int node = 0; !drafts.empty(); ++node) {
      for (Draft* draft : drafts) draft->frontier = {node};
      drafter_.propose(drafts, 0);
      std::erase_if(drafts, [&](Draft* draft) { return std::ssize(sequences_[draft->sequence].chain) == node; });
      for (Draft* draft : drafts) draft->tree.offer(node, sequences_[draft->sequence].chain[node], 0, {1});
    }
    for (int index = 0; index < std::ssize(sequences_) && round + 1 < script[index].size(); ++index) {
      verify(index, script[index][round]["accepted"], script[index][round + 1]["known"][0]);
    }
  }

 private:
  // The model reads all but the last token.
  void catch_up(int index) {
    Sequence& sequence = sequences_[index];
    const std::span unread = std::span(sequence.context).subspan(sequence.read);
    for (const std::span<const Token> chunk : unread.first(unread.size() - 1) | std::views::chunk(kMaxPassRows)) {
      const Branch branch{.sequence = index, .certain = chunk, .wants_features = true};
      report(index, sequence.context, model_.verify({{branch}}), static_cast<int>(chunk.size()));
    }
  }

  void verify(int index, int accepted, Token next) {
    Sequence& sequence = sequences_[index];
    const std::vector<int> nodes(std::from_range, std::views::iota(-1, kMaxDrafts));
    Branch branch{index, std::span(sequence.context).last(1), true, sequence.chain,
                  std::span(nodes).first(sequence.chain.size())};
    branch.wants_features = true;
    const Logits logits = model_.verify({{branch}});
    model_.commit(index, std::span(nodes).subspan(1, accepted));
    sequence.context.append_range(std::span(sequence.chain).first(accepted));
    std::vector<Token> context = sequence.context;
    context.push_back(next);
    report(index, context, logits, 1 + accepted);
  }

  void report(int index, std::span<const Token> context, const Logits& logits, int rows) {
    Sequence& sequence = sequences_[index];
    std::vector<Floats> features(rows);
    for (int row = 0; row < rows; ++row) features[row] = logits.features(row);
    const int known = std::exchange(sequence.observed, static_cast<int>(context.size()));
    drafter_.observe(
        {.sequence = index, .context = context, .known = known, .read = sequence.read += rows, .features = features});
  }

  Runtime& model_;
  Drafter& drafter_;
  std::vector<Sequence> sequences_;
  SamplingParams sampling_{.temperature = 1};  // Drafters then list more candidates.
};

json run(const char* model, const char* drafter, const json& script) {
  const Gguf file(model);
  const Tokenizer tokenizer(file);
  Program program = load_model(file).program;
  const EngineOptions options{.draft_model = drafter};
  SourceLoader loader(options, file, program, tokenizer);
  const int sequences = static_cast<int>(script.size());
  ThreadPool pool(default_thread_count());
  const TestDevices devices;
  const auto runtime = devices.load(program, {sequences, kContext, TensorType::kF32, TensorType::kF32}, pool);
  DrafterSetting setting{sequences, kContext, tokenizer.size(), pool};
  setting.device = devices.last();
  const std::vector<Source> sources = loader.load(setting);
  const auto trained = std::ranges::find_if(sources, [](const Source& each) { return each.drafter->reads_features(); });
  if (trained == sources.end()) fail("there is no trained drafter");

  Rehearsal rehearsal(*runtime, *trained->drafter, sequences);
  json output;
  for (size_t round = 0; round < script[0].size(); ++round) {
    answers().clear();
    rehearsal.play(script, round);
    for (int index = 0; index < sequences; ++index) output[index][round] = answers()[index];
  }
  return output;
}

}  // namespace

// Every network's logits end up here. The linker prefers this to the library's, which would turn them into chances.
void offer_candidates(Draft& draft, int /*node*/, int /*source*/, std::span<Candidate> candidates, float /*trust*/,
                      int kind) {
  json answer = {{"kind", kind}};
  for (const auto [token, logit] : candidates) {
    answer["tokens"].push_back(token);
    answer["logits"].push_back(logit);
  }
  answers()[draft.sequence].push_back(answer);
}

}  // namespace gallop

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) gallop::fail("usage: engine_probe MODEL [DRAFTER] < SCRIPT");
  std::cout << gallop::run(argv[1], argc == 3 ? argv[2] : "", nlohmann::json::parse(std::cin)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
