#include "draft/chain_drafter.h"

#include <algorithm>

#include "draft/draft_head.h"
#include "draft/feature_queue.h"
#include "draft/growing_tree.h"

namespace gallop {
namespace {

// The rows of its own guesses are never kept, even for accepted ones: the target's features make better ones.
class ChainDrafter final : public Drafter {
 public:
  ChainDrafter(std::string name, ChainNetwork network, const DrafterSetting& setting)
      : name_(std::move(name)),
        vocabulary_(std::min(setting.vocabulary, embedded_tokens(network.program))),
        width_(network.program.logits.width),
        head_(std::move(network.head), setting.vocabulary, setting.pool, setting.device),
        runtime_(setting.load(std::move(network.program), setting.room())),
        encoder_(network.encoder ? setting.load(std::move(*network.encoder), kMaxPassRows) : nullptr),
        queues_(*runtime_, setting, network.features, vocabulary_, encoder_.get()) {
    while (std::ssize(sequences_) < setting.sequences) {
      sequences_.push_back({{}, FloatList(setting.device), FloatList(setting.device)});
    }
  }

  std::string_view name() const override { return name_; }
  std::vector<std::string> describe() const override { return runtime_->describe(); }
  Stride stride() const override { return Stride::kOneLevel; }
  bool reads_features() const override { return true; }
  int backlog(const Draft& draft) const override { return std::max(0, queues_[draft.sequence].size() - 1); }

  void propose(std::span<Draft* const> drafts, int source) override {
    answered_.clear();
    branches_.clear();
    int rows = 0;
    for (Draft* draft : drafts) {
      if (!add_branch(*draft, kMaxPassRows / static_cast<int>(drafts.size()))) continue;
      answered_.push_back(draft);
      rows += static_cast<int>(draft->frontier.size());
    }
    if (rows == 0) return;
    const Logits results = runtime_->verify(branches_);
    head_.score(results, rows);
    int row = 0;
    for (Draft* draft : answered_) {
      sequences_[draft->sequence].results.append(results.values.subspan(row * width_, draft->frontier.size() * width_));
      for (const int node : draft->frontier) head_.offer(row++, *draft, node, source);
    }
  }

  void observe(const PassReport& report) override {
    queues_[report.sequence].observe(report);
    head_.observe(report);
  }

  void truncate(int sequence, int length) override { queues_[sequence].truncate(length); }
  Resumable* state() override { return &queues_; }

 private:
  struct Sequence {
    GrowingTree tree;
    FloatList results;  // Of the root, and then of each node in `tree`.
    FloatList inputs;
  };

  bool add_branch(const Draft& draft, int most_rows) {
    FeatureQueue& queue = queues_[draft.sequence];
    auto& [tree, results, inputs] = sequences_[draft.sequence];
    if (draft.frontier.front() == TokenTree::kRoot) {
      tree.clear();
      results.clear();
      if (!queue.reaches(draft.context)) return false;
      branches_.push_back(queue.take(most_rows));
      branches_.back().wants_logits = true;
      return true;
    }
    if (results.size() == 0) return false;
    Branch& branch = branches_.emplace_back(draft.sequence);
    tree.extend(draft.tree, draft.frontier, vocabulary_, branch);
    inputs.clear();
    for (const int parent : branch.parents.subspan(branch.old_drafts)) {
      inputs.append(results.all().subspan((parent + 1) * width_, width_));
    }
    branch.inputs = inputs.all();
    return true;
  }

  std::string name_;
  int vocabulary_;
  size_t width_;
  DraftHead head_;
  std::unique_ptr<Runtime> runtime_, encoder_;
  FeatureQueues queues_;
  std::vector<Sequence> sequences_;
  std::vector<Draft*> answered_;
  std::vector<Branch> branches_;
};

}  // namespace

std::unique_ptr<Drafter> make_chain_drafter(std::string name, ChainNetwork network, const DrafterSetting& setting) {
  return std::make_unique<ChainDrafter>(std::move(name), std::move(network), setting);
}

}  // namespace gallop
