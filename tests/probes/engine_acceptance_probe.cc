// engine_acceptance_probe < TASK
// Decodes greedily with one source of drafts, and prints each reply with its counts. No clock has a say in them.
// TASK is {model, drafter, source, prompts, tokens, depth, shape, window, cache}. With the shape "chain", each step
// checks the source's favourites to that depth. With "tree", the engine plans the step, as if drafts cost nothing.
#include <iostream>
#include <nlohmann/json.hpp>
#include <ranges>

#include "engine/decoder.h"
#include "engine/sources.h"
#include "test_devices.h"

namespace gallop {
namespace {

using nlohmann::json;

constexpr int kContext = 256;

std::vector<Token> draft_chain(Drafter& drafter, Job& job) {
  Draft draft{{0, job.context(), &job.sampling(), job.stats().reply_tokens, job.max_draft()}};
  TokenTree& tree = draft.tree;
  tree.reset(job.context().back());
  std::vector<Token> chain;
  for (int node = TokenTree::kRoot; std::ssize(chain) < draft.max_depth;) {
    const int first_offer = tree.size();
    draft.frontier = {node};
    drafter.propose({{&draft}}, 0);
    if (tree.size() == first_offer) break;
    node = std::ranges::max(std::views::iota(first_offer, tree.size()), {},
                            [&](int child) { return tree[child].offers[0].chance; });
    chain.push_back(tree[node].token);
  }
  return chain;
}

void decode_with_chains(Runtime& model, Drafter& drafter, Job& job) {
  const std::vector<int> nodes(std::from_range, std::views::iota(-1, kMaxDrafts));
  std::vector<Token> chain;
  drafter.truncate(0, 0);
  for (int read = model.truncate(0, 0), observed = 0; !job.ended();) {
    Branch branch{0, job.context().subspan(read), true, chain, std::span(nodes).first(chain.size())};
    branch.wants_features = true;
    const Logits logits = model.verify({{branch}});
    job.stats().sources[0].drafted += static_cast<int>(chain.size());
    int accepted = 0;
    for (Token token = job.emit(logits[0]); !job.ended() && accepted < std::ssize(chain) && token == chain[accepted];) {
      token = job.emit(logits[++accepted]);
    }
    model.commit(0, std::span(nodes).subspan(1, accepted));

    const int rows = static_cast<int>(branch.certain.size()) + accepted;
    std::vector<Floats> features(rows);
    for (int row = 0; row < rows; ++row) features[row] = logits.features(row);
    const int known = std::exchange(observed, static_cast<int>(job.context().size()));
    drafter.observe({0, job.context(), known, {}, read += rows, features});
    chain = draft_chain(drafter, job);
    job.stats().steps += job.ended() ? 0 : 1;
  }
}

void decode_with_trees(Decoder& decoder, Slot& slot) {
  decoder.truncate(slot, slot.observed = 0);
  while (!slot.job->ended()) decoder.step({{&slot}}, kMaxDrafts);
}

json run(const json& task) {
  const Gguf file(task["model"].get<std::string>());
  const Tokenizer tokenizer(file);
  Program program = load_model(file).program;
  SourceLoader loader({.draft_model = task.value("drafter", "")}, file, program, tokenizer);
  ThreadPool pool(1);
  const TestDevices devices;
  const TensorType cache = tensor_type_from_name(task.value("cache", "f16")).value();
  const auto model =
      devices.load(program, {.context = kContext, .key_type = cache, .value_type = cache, .shortlist = 16}, pool);
  DrafterSetting setting{1, kContext, tokenizer.size(), pool};
  setting.device = devices.last();
  setting.window = task.value("window", setting.window);
  std::vector<Source> chosen;
  for (Source& source : loader.load(setting)) {
    if (source.drafter->name() == task["source"].get<std::string>()) chosen.push_back({std::move(source.drafter)});
  }
  Drafter& drafter = *chosen.at(0).drafter;
  Speculator speculator(std::move(chosen), CostCurve({{{1, 1}, {12, 1}}}), model->takes_forks(),
                        [now = 0.0]() mutable { return ++now; });
  Decoder decoder(*model, speculator, tokenizer.size());

  json replies;
  for (Slot slot; const auto& prompt : task["prompts"].get<std::vector<std::string>>()) {
    Request request{tokenizer.encode(prompt, {}), {.temperature = 0, .ignore_eos = true}, task["tokens"].get<int>()};
    slot.job = std::make_unique<Job>(std::move(request), tokenizer, Job::Limits{kContext, task["depth"]},
                                     std::vector<SourceStats>(1));
    task["shape"] == "tree" ? decode_with_trees(decoder, slot) : decode_with_chains(*model, drafter, *slot.job);
    replies.push_back({{"text", tokenizer.decode(slot.job->context())},
                       {"tokens", slot.job->context()},
                       {"steps", slot.job->stats().steps},
                       {"drafted", slot.job->stats().sources[0].drafted}});
  }
  return replies;
}

}  // namespace
}  // namespace gallop

int main() try {
  std::cout
      << gallop::run(nlohmann::json::parse(std::cin)).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)
      << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
