#include "engine/speculator.h"

#include <algorithm>
#include <ranges>

#include "backend/runtime.h"
#include "base/error.h"
#include "base/log.h"

namespace gallop {
namespace {

constexpr int kMaxNodes = 512;
constexpr float kLeastToVerify = 0.01F;
constexpr float kLeastToContinue = 0.06F;
constexpr float kLeastToPayFor = 0.15F;
constexpr size_t kMostInRound = 4;

}  // namespace

void Proposal::reset(const DraftRequest& request) {
  static_cast<DraftRequest&>(draft) = request;
  draft.tree.reset(request.context.back());
  nodes.clear();
  tokens.clear();
  parents.clear();
}

int Proposal::index_of(int node) const {
  const auto found = std::ranges::find(nodes, node);
  return found == nodes.end() ? -1 : static_cast<int>(found - nodes.begin());
}

Speculator::Speculator(std::vector<Source> sources, const CostCurve& target_costs, bool takes_forks, Clock clock)
    : sources_(std::move(sources)), planner_(target_costs), takes_forks_(takes_forks), clock_(std::move(clock)) {
  for (int source = 0; source < std::ssize(sources_); ++source) {
    if (sources_[source].only_for_guided) calibrator_.ignore_silence_of(source);
  }
}

void Speculator::propose(std::span<Proposal* const> proposals, const Load& load) {
  plan_ = {};
  drafting_ = !proposals.empty() && !planner_.wants_plain_step(load);
  if (!drafting_) return;
  grow_cheaply(proposals);
  rank(proposals, load);
  for (int source = 0; source < std::ssize(sources_); ++source) {
    while (sources_[source].account && run_round(source, proposals, load)) continue;
  }
  for (const auto [reach, proposal, node] : std::span(choices_).first(plan_.drafts)) {
    proposal->parents.push_back(proposal->index_of(proposal->draft.tree[node].parent));
    proposal->tokens.push_back(proposal->draft.tree[node].token);
    proposal->nodes.push_back(node);
  }
}

void Speculator::grow_cheaply(std::span<Proposal* const> proposals) {
  for (bool grew = true; std::exchange(grew, false);) {
    for (int source = 0; source < std::ssize(sources_); ++source) {
      if (!find_frontiers(source, proposals, false)) continue;
      consult(source);
      grew = true;
    }
  }
}

bool Speculator::run_round(int source, std::span<Proposal* const> proposals, const Load& load) {
  if (!find_frontiers(source, proposals, true)) return false;
  DraftRound round{.first = asked_.front()->frontier.front() == TokenTree::kRoot};
  for (const Draft* draft : asked_) {
    round.rows += static_cast<int>(draft->frontier.size());
    round.backlog += sources_[source].drafter->backlog(*draft);
    for (const int node : draft->frontier) round.openness += draft->tree[node].reach * draft->tree.openness(node);
  }
  DrafterAccount& account = *sources_[source].account;
  if (!account.approves(round, planner_.tokens_per_ms(load))) return false;

  const double gain_before = plan_.gain;
  const double start = now_ms();
  consult(source);
  const double ms = now_ms() - start;
  grow_cheaply(proposals);
  rank(proposals, load);
  account.record(round, plan_.gain - gain_before, ms);
  return true;
}

// A parent is likelier than its child, and is made before it, so it sorts first.
bool Speculator::find_frontiers(int source, std::span<Proposal* const> proposals, bool costly) {
  asked_.clear();
  if (sources_[source].broken) return false;
  const Stride stride = sources_[source].drafter->stride();
  const auto is_due = [&](const TokenTree& tree, int node) {
    const bool is_root = node == TokenTree::kRoot;
    return tree[node].reach >= (costly ? kLeastToPayFor : kLeastToContinue) &&
           costly == (sources_[source].account && (is_root || stride != Stride::kBlock)) &&
           (is_root || stride == Stride::kAnyNodes || tree[tree[node].parent].has_consulted(source));
  };
  const size_t most = costly ? std::clamp<size_t>(kMaxPassRows / proposals.size(), 1, kMostInRound) : kMaxNodes;
  for (Proposal* proposal : proposals) {
    Draft& draft = proposal->draft;
    const TokenTree& tree = draft.tree;
    draft.frontier.clear();
    if (sources_[source].only_for_guided && draft.guide == nullptr) continue;
    size_t room = costly ? kMaxDrafts : kMaxNodes;
    for (int node = 0, on_chain = TokenTree::kRoot; node < tree.size() && tree.size() < kMaxNodes; ++node) {
      const bool can_be_verified = takes_forks_ || node == on_chain;
      if (node == on_chain) on_chain = tree.best_child(node);
      if (tree[node].has_consulted(source)) {
        room -= std::min<size_t>(room, 1);
      } else if (can_be_verified && tree[node].depth < draft.max_depth && is_due(tree, node)) {
        draft.frontier.push_back(node);
      }
    }
    std::ranges::sort(draft.frontier, {}, [&](int node) { return std::pair(-tree[node].reach, node); });
    draft.frontier.resize(std::min({draft.frontier.size(), most, room}));
    if (!draft.frontier.empty()) asked_.push_back(&draft);
  }
  return !asked_.empty();
}

void Speculator::consult(int source) {
  try {
    sources_[source].drafter->propose(asked_, source);
  } catch (const Error& error) {
    sources_[source].broken = true;
    log::warning("{} is switched off: {}", sources_[source].drafter->name(), error.what());
  }
  for (Draft* draft : asked_) {
    for (const int node : draft->frontier) {
      draft->tree[node].consulted |= 1 << source;
      calibrator_.score(draft->tree, node, draft->sampling->greedy());
    }
    draft->tree.update_reach();
    if (draft->guide != nullptr) bar_forbidden(*draft);
  }
}

// Asking the grammar costs more than an unlikely node is worth, and the sampler rejects such a node anyway.
void Speculator::bar_forbidden(Draft& draft) const {
  TokenTree& tree = draft.tree;
  std::array<Token, kMaxDrafts> path;
  for (int node = 1; node < tree.size(); ++node) {
    if (tree[node].reach < kLeastToContinue || std::exchange(tree[node].vetted, true)) continue;
    if (draft.guide->permits(tree.path(node, path))) continue;
    tree[node].barred = true;
    tree[node].offers = {};
    calibrator_.score(tree, tree[node].parent, draft.sampling->greedy());
    tree.update_reach();
  }
}

void Speculator::rank(std::span<Proposal* const> proposals, const Load& load) {
  const auto order = [](const Choice& choice) { return std::tuple(-choice.reach, choice.node, choice.proposal); };
  choices_.clear();
  for (Proposal* proposal : proposals) {
    const TokenTree& tree = proposal->draft.tree;
    const auto first = std::ssize(choices_);
    for (int node = 1; node < tree.size(); ++node) {
      if (tree[node].reach >= kLeastToVerify) choices_.push_back({tree[node].reach, proposal, node});
    }
    std::ranges::sort(choices_ | std::views::drop(first), {}, order);
    auto end = first;
    for (int tip = TokenTree::kRoot; const Choice choice : choices_ | std::views::drop(first)) {
      if (end - first == kMaxDrafts || (!takes_forks_ && tree[choice.node].parent != tip)) continue;
      choices_[end++] = choice;
      tip = choice.node;
    }
    choices_.resize(end);
  }
  std::ranges::sort(choices_, {}, order);
  reaches_.assign_range(choices_ | std::views::take(kMaxPassRows - load.rows) | std::views::transform(&Choice::reach));
  plan_ = planner_.plan(load, reaches_);
}

void Speculator::learn(const Draft& draft, int node, Token truth) {
  calibrator_.learn(draft.tree, node, draft.sampling->greedy(), truth);
}

bool Speculator::wants_features() const {
  return std::ranges::any_of(sources_,
                             [](const Source& source) { return source.drafter->reads_features() && source.in_use(); });
}

void Speculator::observe(PassReport report) {
  for (const Source& source : sources_) {
    report.resting = !source.in_use();
    if (!source.broken) source.drafter->observe(report);
  }
}

void Speculator::truncate(int sequence, int length) {
  for (const Source& source : sources_) source.drafter->truncate(sequence, length);
}

void Speculator::finish_step(const Load& load, double pass_ms, double step_ms) {
  planner_.record(load, plan_, pass_ms, step_ms);
  for (Source& source : sources_) {
    if (!source.account || source.broken || !drafting_) continue;
    source.account->record_step(pass_ms);
    if (source.account->paused() && !std::exchange(source.pause_logged, true)) {
      log::info("{} costs more than it saves here, so it rests; it is tried now and then, and resumes when it pays",
                source.drafter->name());
    }
  }
}

}  // namespace gallop
