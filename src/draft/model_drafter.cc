#include "draft/model_drafter.h"

#include <algorithm>
#include <ranges>

#include "draft/draft_head.h"
#include "draft/growing_tree.h"

namespace gallop {
namespace {

// A drafter that is far behind skips to this many tokens before the end, so that catching up has a bounded cost.
constexpr int kRestartTokens = 768;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(Program program, int trained_context, const DrafterSetting& setting)
      : window_(std::clamp(std::min(trained_context, setting.window), 4 * kMaxDrafts, kDraftModelWindow)),
        vocabulary_(std::min(setting.vocabulary, embedded_tokens(program))),
        head_(detach_head(program), vocabulary_, setting.pool, setting.device),
        runtime_(setting.load(std::move(program), setting.sequences * window_)),
        sequences_(setting.sequences) {}

  std::string_view name() const override { return "draft-model"; }
  std::vector<std::string> describe() const override { return runtime_->describe(); }

  int backlog(const Draft& draft) const override {
    if (draft.frontier.front() != TokenTree::kRoot) return 0;
    const auto [skipped, kept] = plan_reading(draft);
    return static_cast<int>(draft.context.size()) - 1 - skipped - kept;
  }

  void propose(std::span<Draft* const> drafts, int source) override {
    branches_.clear();
    int rows = 0;
    for (const Draft* draft : drafts) {
      const Branch branch = branch_for(*draft);
      const int asked = static_cast<int>(sequences_[draft->sequence].asked.size());
      if (asked > 0) branches_.push_back(branch);
      rows += asked;
    }
    if (rows == 0) return;
    int room = kMaxPassRows - rows;  // For backlogs.
    for (Branch& branch : branches_) {
      while (std::ssize(branch.certain) > room + 1) {
        const size_t count = std::min<size_t>(kMaxPassRows, branch.certain.size() - 1);
        runtime_->verify({{Branch{branch.sequence, branch.certain.first(count)}}});
        branch.certain = branch.certain.subspan(count);
      }
      room -= std::max(0, static_cast<int>(branch.certain.size()) - 1);
    }

    head_.score(runtime_->verify(branches_), rows);
    int row = 0;
    for (Draft* draft : drafts) {
      for (const int node : sequences_[draft->sequence].asked) head_.offer(row++, *draft, node, source);
    }
  }

  void observe(const PassReport& report) override {
    Sequence& sequence = sequences_[report.sequence];
    path_.clear();
    // The newest token stays unread, to give the next root its logits.
    for (size_t next = sequence.skipped + sequence.read.size(); next + 1 < report.context.size(); ++next) {
      const auto drafts = std::views::zip(sequence.tree.parents, sequence.tree.tokens);
      const auto found = std::ranges::find(drafts, std::tuple(path_.empty() ? -1 : path_.back(), report.context[next]));
      if (found == drafts.end()) break;
      path_.push_back(static_cast<int>(found - drafts.begin()));
      sequence.read.push_back(report.context[next]);
    }
    runtime_->commit(report.sequence, path_);
    sequence.tree.clear();
    head_.observe(report);
  }

  void truncate(int index, int length) override {
    Sequence& sequence = sequences_[index];
    sequence.read.resize(std::clamp<int>(length - sequence.skipped, 0, sequence.read.size()));
    sequence.tree.clear();
  }

 private:
  struct Sequence {
    int skipped = 0;          // Tokens of the context before those that it has read.
    std::vector<Token> read;  // Committed in the runtime.
    GrowingTree tree;
    std::vector<int> asked;  // The part of the frontier that the runtime can take.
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
    for (const Token token : draft.context.subspan(skipped + kept))
      sequence.read.push_back(token < vocabulary_ ? token : 0);
    sequence.tree.clear();
    return std::span(sequence.read).subspan(kept);
  }

  Branch branch_for(const Draft& draft) {
    Sequence& sequence = sequences_[draft.sequence];
    Branch branch{.sequence = draft.sequence, .wants_logits = draft.frontier.front() == TokenTree::kRoot};
    if (branch.wants_logits) branch.certain = catch_up(draft);
    sequence.asked.clear();
    int tip = sequence.tree.nodes.empty() ? TokenTree::kRoot : sequence.tree.nodes.back();
    for (const int node : draft.frontier) {
      if (!runtime_->takes_forks() && node != TokenTree::kRoot && draft.tree[node].parent != tip) continue;
      sequence.asked.push_back(tip = node);
    }
    sequence.tree.extend(draft.tree, sequence.asked, vocabulary_, branch);
    return branch;
  }

  int window_;
  int vocabulary_;
  DraftHead head_;
  std::unique_ptr<Runtime> runtime_;
  std::vector<Sequence> sequences_;
  std::vector<Branch> branches_;
  std::vector<int> path_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(Program program, int trained_context, const DrafterSetting& setting) {
  return std::make_unique<ModelDrafter>(std::move(program), trained_context, setting);
}

}  // namespace gallop
