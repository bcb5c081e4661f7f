#include "draft/block_drafter.h"

#include <algorithm>
#include <ranges>

#include "base/ranges.h"
#include "draft/block_head.h"
#include "draft/feature_queue.h"

namespace gallop {
namespace {

// It always runs the block that it was trained on, since a shorter one changes every row.
class BlockDrafter final : public Drafter {
 public:
  BlockDrafter(std::string name, BlockNetwork network, const DrafterSetting& setting)
      : name_(std::move(name)),
        rows_(network.rows),
        first_guess_(network.first_guess),
        parents_(std::from_range, std::views::iota(-1, rows_ - 1)),
        inputs_(network.inputs),
        head_(make_block_head(network, setting)),
        runtime_(setting.load(std::move(network.program), setting.room())),
        queues_(*runtime_, setting, network.features, setting.vocabulary),
        sequences_(setting.sequences, {std::vector<Token>(rows_, network.mask)}) {}

  std::string_view name() const override { return name_; }
  std::vector<std::string> describe() const override { return runtime_->describe(); }
  Stride stride() const override { return Stride::kBlock; }
  bool reads_features() const override { return true; }
  int backlog(const Draft& draft) const override { return std::max(0, queues_[draft.sequence].size() - 1); }

  void propose(std::span<Draft* const> drafts, int source) override {
    starting_.clear();
    for (const Draft* draft : drafts) {
      if (draft->frontier.front() != TokenTree::kRoot) continue;
      sequences_[draft->sequence].guesses = 0;
      if (queues_[draft->sequence].reaches(draft->context)) starting_.push_back(draft);
    }
    for (const std::span<const Draft* const> together : chunks(starting_, kMaxPassRows / rows_)) {
      read_contexts(together);
      run_blocks(together);
    }
    for (Draft* draft : drafts) {
      const auto has_row = [&](int node) { return draft->tree[node].depth < sequences_[draft->sequence].guesses; };
      nodes_.assign_range(draft->frontier | std::views::filter(has_row));
      if (!nodes_.empty()) head_->offer(*draft, nodes_, source);
    }
  }

  void observe(const PassReport& report) override {
    queues_[report.sequence].observe(report);
    head_->observe(report);
  }

  void truncate(int sequence, int length) override { queues_[sequence].truncate(length); }
  Resumable* state() override { return &queues_; }

 private:
  struct Sequence {
    std::vector<Token> block;
    int guesses = 0;  // The rows that the head holds for this step.
  };

  void read_contexts(std::span<const Draft* const> drafts) {
    branches_.clear();
    for (const Draft* draft : drafts) {
      branches_.push_back(queues_[draft->sequence].take(kMaxPassRows / static_cast<int>(drafts.size())));
    }
    runtime_->verify(branches_);
  }

  void run_blocks(std::span<const Draft* const> drafts) {
    branches_.clear();
    for (const Draft* draft : drafts) {
      std::vector<Token>& block = sequences_[draft->sequence].block;
      block.front() = draft->context.back();
      branches_.push_back({.sequence = draft->sequence, .drafts = block, .parents = parents_, .inputs = inputs_});
    }
    const Logits results = runtime_->verify(branches_);
    for (int first = 0; const Draft* draft : drafts) {
      const int guesses = sequences_[draft->sequence].guesses = rows_ - first_guess_;
      head_->read(draft->sequence, results.after(first + first_guess_), guesses);
      first += rows_;
    }
  }

  std::string name_;
  int rows_, first_guess_;
  std::vector<int> parents_;
  std::vector<float> inputs_;
  std::unique_ptr<BlockHead> head_;
  std::unique_ptr<Runtime> runtime_;
  FeatureQueues queues_;
  std::vector<Sequence> sequences_;
  std::vector<const Draft*> starting_;
  std::vector<Branch> branches_;
  std::vector<int> nodes_;
};

}  // namespace

std::unique_ptr<Drafter> make_block_drafter(std::string name, BlockNetwork network, const DrafterSetting& setting) {
  return std::make_unique<BlockDrafter>(std::move(name), std::move(network), setting);
}

}  // namespace gallop
