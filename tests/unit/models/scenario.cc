#include "models/scenario.h"

#include <rapidcheck.h>

#include <algorithm>
#include <array>

#include "models/tiny_model.h"

namespace gallop {
namespace {

constexpr int kMostCertain = kMaxPassRows / kScenarioSequences - kMaxDrafts;

// One time in `odds`. It shrinks to false.
bool chance(int odds) { return pick(1, odds) == odds; }

int pick_width(int most) { return pick(0, chance(5) ? most : std::min(most, 6)); }

std::vector<Token> pick_tokens(int count) {
  std::mt19937 random(pick(0, 1 << 20));
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kTinyVocabulary);
  return tokens;
}

// What the runtime should hold for a sequence, and what its next branch adds.
struct Sequence {
  std::vector<int> path_to(int node) const {
    std::vector<int> path;
    for (; node >= 0; node = parents[node]) path.insert(path.begin(), node);
    return path;
  }

  std::vector<Token> tokens_to(int node) const {
    std::vector<Token> tokens = committed;
    for (const int draft : path_to(node)) tokens.push_back(drafts[draft]);
    return tokens;
  }

  std::vector<Token> committed, drafts;
  std::vector<int> parents;
};

class Player {
 public:
  explicit Player(Runtime& runtime) : runtime_(runtime) {}

  void read_prompt(int length) {
    for (int left = length, count = 0; left > 0; left -= count) {
      count = std::min(left, pick(1, kMaxPassRows));
      run({add_certain(0, count)});
    }
  }

  void step() {
    std::vector<int> order = {0, 1, 2};
    std::ranges::rotate(order, order.begin() + pick(0, kScenarioSequences - 1));
    std::erase_if(order, [](int sequence) { return sequence != 0 && !chance(2); });
    std::vector<Branch> branches;
    for (const int sequence : order) {
      if (chance(3)) save(sequence);
      if (!saved_.empty() && chance(4)) restore(sequence);
      if (chance(8)) truncate(sequence);
      const int least = sequences_[sequence].committed.empty() || !chance(5) ? 1 : 0;
      branches.push_back(add_drafts(add_certain(sequence, std::max(least, pick_width(kMostCertain)))));
    }
    run(branches);
    while (chance(3)) grow(order);
    for (const int sequence : order) finish(sequence);
  }

  std::vector<Observation> observations() && { return std::move(observations_); }

 private:
  Branch add_certain(int sequence, int count) {
    std::vector<Token>& committed = sequences_[sequence].committed;
    committed.append_range(pick_tokens(count));
    return {sequence, std::span(committed).last(count), count > 0 && !chance(4)};
  }

  Branch add_drafts(Branch branch) {
    Sequence& sequence = sequences_[branch.sequence];
    branch.old_drafts = static_cast<int>(sequence.drafts.size());
    sequence.drafts.append_range(pick_tokens(pick_width(kMaxDrafts - branch.old_drafts)));
    for (int node = branch.old_drafts; node < std::ssize(sequence.drafts); ++node) {
      sequence.parents.push_back(runtime_.takes_forks() && chance(3) ? pick(-1, node - 1) : node - 1);
    }
    branch.drafts = sequence.drafts;
    branch.parents = sequence.parents;
    return branch;
  }

  void grow(std::span<const int> order) {
    std::vector<Branch> branches;
    for (const int sequence : order) {
      if (!chance(3)) branches.push_back(add_drafts({sequence}));
    }
    run(branches);
  }

  void run(std::vector<Branch> branches) {
    std::erase_if(branches, [](const Branch& branch) {
      return branch.certain.empty() && std::ssize(branch.drafts) == branch.old_drafts;
    });
    if (branches.empty()) return;
    const Logits logits = runtime_.verify(branches);
    int row = 0;
    for (const Branch& branch : branches) {
      const auto observe = [&](int node) {
        observations_.push_back({sequences_[branch.sequence].tokens_to(node), {std::from_range, logits.row(row++)}});
      };
      if (branch.wants_logits) observe(-1);
      for (int node = branch.old_drafts; node < std::ssize(branch.drafts); ++node) observe(node);
    }
  }

  // Commits a path, an empty path, or nothing at all.
  void finish(int index) {
    Sequence& sequence = sequences_[index];
    const int node = pick(-1, static_cast<int>(sequence.drafts.size()) - 1);
    if (node >= 0 || chance(2)) runtime_.commit(index, sequence.path_to(node));
    sequence = {sequence.tokens_to(node)};
  }

  void truncate(int index) {
    std::vector<Token>& committed = sequences_[index].committed;
    const int length = static_cast<int>(committed.size());
    const int asked = length - pick_width(length);
    const int remaining = runtime_.truncate(index, asked);
    RC_ASSERT(remaining >= 0 && remaining <= asked);
    RC_ASSERT(asked < length || remaining == length);
    committed.resize(remaining);
  }

  void save(int index) {
    Snapshot snapshot = runtime_.save(index);
    const std::span committed(sequences_[index].committed);
    RC_ASSERT(snapshot.length == std::ssize(committed));
    saved_.emplace_back(std::vector(std::from_range, committed), std::move(snapshot));
  }

  // Only sequence 0 has room for the long prompt.
  void restore(int index) {
    const auto& [tokens, snapshot] = saved_[pick(0, static_cast<int>(saved_.size()) - 1)];
    if (index != 0 && snapshot.length > kScenarioContext / 8) return;
    runtime_.restore(index, snapshot);
    sequences_[index] = {tokens};
  }

  Runtime& runtime_;
  std::vector<std::pair<std::vector<Token>, Snapshot>> saved_;
  std::array<Sequence, kScenarioSequences> sequences_;
  std::vector<Observation> observations_;
};

}  // namespace

std::vector<Observation> play_scenario(Runtime& runtime, int prompt_length) {
  for (int sequence = 0; sequence < kScenarioSequences; ++sequence) RC_ASSERT(runtime.truncate(sequence, 0) == 0);
  Player player(runtime);
  player.read_prompt(prompt_length);
  for (int steps = pick(2, 6); steps > 0; --steps) player.step();
  return std::move(player).observations();
}

int pick(int least, int most) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1)); }

}  // namespace gallop
