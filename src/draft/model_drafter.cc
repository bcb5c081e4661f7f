#include "draft/model_drafter.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "kernels/select.h"

namespace gallop {
namespace {

// A drafter that is far behind skips to this many tokens before the end, so that catching up has a bounded cost.
constexpr int kRestartTokens = 768;
constexpr size_t kGreedyCandidates = 8;
constexpr size_t kSampledCandidates = 40;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::unique_ptr<Runtime> runtime, int sequences, int window, int vocabulary)
      : runtime_(std::move(runtime)), sequences_(sequences), window_(window), vocabulary_(vocabulary) {}

  std::string_view name() const override { return "draft-model"; }

  int backlog(const Draft& draft) const override {
    if (draft.frontier.front() != TokenTree::kRoot) return 0;
    const auto [skipped, kept] = plan_reading(draft);
    return static_cast<int>(draft.context.size()) - 1 - skipped - kept;
  }

  void propose(std::span<Draft* const> drafts, int source) override {
    branches_.clear();
    for (const Draft* draft : drafts) branches_.push_back(branch_for(*draft));
    // The room left after every frontier is for backlogs.
    int room = kMaxPassRows;
    for (const Draft* draft : drafts) room -= static_cast<int>(draft->frontier.size());
    for (Branch& branch : branches_) {
      while (std::ssize(branch.certain) > room + 1) {
        const size_t count = std::min<size_t>(kMaxPassRows, branch.certain.size() - 1);
        runtime_->verify({{Branch{branch.sequence, branch.certain.first(count)}}});
        branch.certain = branch.certain.subspan(count);
      }
      room -= std::max(0, static_cast<int>(branch.certain.size()) - 1);
    }

    const Logits logits = runtime_->verify(branches_);
    int row = 0;
    for (Draft* draft : drafts) {
      for (const int node : draft->frontier) offer(*draft, node, source, logits.row(row++));
    }
  }

  void observe(const Progress& progress) override {
    Sequence& sequence = sequences_[progress.sequence];
    path_.clear();
    // The newest token stays unread, to give the next root its logits.
    for (size_t next = sequence.skipped + sequence.read.size(); next + 1 < progress.context.size(); ++next) {
      const auto drafts = std::views::zip(sequence.parents, sequence.drafts);
      const auto found =
          std::ranges::find(drafts, std::tuple(path_.empty() ? -1 : path_.back(), progress.context[next]));
      if (found == drafts.end()) break;
      path_.push_back(static_cast<int>(found - drafts.begin()));
      sequence.read.push_back(progress.context[next]);
    }
    runtime_->commit(progress.sequence, path_);
    sequence.forget_drafts();
  }

 private:
  struct Sequence {
    int skipped = 0;          // Tokens of the context before those that it has read.
    std::vector<Token> read;  // Committed in the runtime.
    std::vector<Token> drafts;
    std::vector<int> parents, nodes;

    void forget_drafts() {
      drafts.clear();
      parents.clear();
      nodes.clear();
    }
  };
  struct Reading {
    int skipped, kept;
  };

  Reading plan_reading(const Draft& draft) const {
    const Sequence& sequence = sequences_[draft.sequence];
    const int length = static_cast<int>(draft.context.size());
    const int restart = std::min(kRestartTokens, window_ / 2);
    if (sequence.skipped < length && length - sequence.skipped + kMaxDrafts <= window_) {
      const std::span before_root = draft.context.first(length - 1).subspan(sequence.skipped);
      const int kept = static_cast<int>(std::ranges::mismatch(sequence.read, before_root).in1 - sequence.read.begin());
      if (kept > 0 && std::ssize(before_root) - kept <= restart) return {sequence.skipped, kept};
    }
    return {std::max(0, length - restart), 0};
  }

  std::span<const Token> catch_up(const Draft& draft) {
    Sequence& sequence = sequences_[draft.sequence];
    const auto [skipped, shared] = plan_reading(draft);
    const int kept = runtime_->truncate(draft.sequence, shared);
    sequence.skipped = skipped;
    sequence.read.resize(kept);
    for (const Token token : draft.context.subspan(skipped + kept)) sequence.read.push_back(readable(token));
    sequence.forget_drafts();
    return std::span(sequence.read).subspan(kept);
  }

  Token readable(Token token) const { return token < vocabulary_ ? token : 0; }

  Branch branch_for(const Draft& draft) {
    Sequence& sequence = sequences_[draft.sequence];
    Branch branch{.sequence = draft.sequence, .wants_logits = draft.frontier.front() == TokenTree::kRoot};
    if (branch.wants_logits) branch.certain = catch_up(draft);
    branch.old_drafts = static_cast<int>(sequence.drafts.size());
    for (const int node : draft.frontier | std::views::drop(branch.wants_logits ? 1 : 0)) {
      const auto parent = std::ranges::find(sequence.nodes, draft.tree[node].parent);
      sequence.parents.push_back(parent == sequence.nodes.end() ? -1
                                                                : static_cast<int>(parent - sequence.nodes.begin()));
      sequence.drafts.push_back(readable(draft.tree[node].token));
      sequence.nodes.push_back(node);
    }
    branch.drafts = sequence.drafts;
    branch.parents = sequence.parents;
    return branch;
  }

  void offer(Draft& draft, int node, int source, std::span<const float> row) const {
    const std::span logits = row.first(vocabulary_);
    if (!kernels::all_finite(logits)) fail("its logits are not finite");
    std::array<Candidate, kSampledCandidates> buffer;
    const size_t count = draft.sampling->greedy() ? kGreedyCandidates : kSampledCandidates;
    const std::span best = std::span(buffer).first(std::min(count, logits.size()));
    kernels::top_k(logits, best);
    offer_candidates(draft, node, source, best, 0.9F, std::min(draft.tree[node].depth, 3));
  }

  std::unique_ptr<Runtime> runtime_;
  std::vector<Sequence> sequences_;
  int window_;
  int vocabulary_;
  std::vector<Branch> branches_;
  std::vector<int> path_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Runtime> runtime, int sequences, int window,
                                            int vocabulary) {
  return std::make_unique<ModelDrafter>(std::move(runtime), sequences, window, vocabulary);
}

}  // namespace gallop
