#include "engine/decoder.h"

#include <algorithm>
#include <ranges>

#include "kernels/select.h"

namespace gallop {
namespace {

// While others are waiting for their next token, a prompt gets only this many rows of a pass.
constexpr int kSharedPromptRows = 64;

}  // namespace

void Decoder::step(std::span<Slot* const> slots, int room) {
  const Stopwatch step_time;
  const Load load = gather(slots, room);
  speculator_.propose(proposals_, load);
  for (const auto [slot, branch] : std::views::zip(passengers_, branches_)) {
    branch.drafts = slot->proposal.tokens;
    branch.parents = slot->proposal.parents;
  }

  const Stopwatch pass_time;
  const Logits logits = runtime_.verify(branches_);
  const double pass_ms = pass_time.elapsed_ms();

  const double plain_ms = speculator_.planner().plain_ms(load);
  int row = 0;
  for (const auto [slot, branch] : std::views::zip(passengers_, branches_)) {
    if (Stats& stats = slot->job->stats(); slot->is_replying()) {
      const bool is_plain = std::ranges::all_of(branches_, [](const Branch& each) { return each.drafts.empty(); });
      stats.plain_step_ms += ((is_plain ? pass_ms : plain_ms) - stats.plain_step_ms) / ++stats.steps;
    }
    settle(*slot, branch, logits, row);
    row += branch.wants_logits ? 1 + static_cast<int>(branch.drafts.size()) : 0;
  }
  speculator_.finish_step(load, pass_ms, step_time.elapsed_ms());
}

void Decoder::truncate(Slot& slot, int length) { slot.cached.resize(runtime_.truncate(slot.sequence, length)); }

Load Decoder::gather(std::span<Slot* const> slots, int room) {
  passengers_.clear();
  branches_.clear();
  proposals_.clear();
  Load load{.replies = static_cast<int>(std::ranges::count_if(slots, &Slot::is_replying))};
  int prompt_rows = std::min(kMaxPassRows - load.replies, load.replies > 0 ? kSharedPromptRows : kMaxPassRows);
  for (Slot* slot : slots) {
    Job& job = *slot->job;
    const int rows = slot->is_replying() ? 1 : std::min<int>(prompt_rows, slot->unread().size());
    if (rows == 0) continue;
    if (!slot->is_replying()) prompt_rows -= rows;
    load.rows += rows;
    load.context += std::ssize(slot->cached);
    passengers_.push_back(slot);
    branches_.push_back(
        {slot->sequence, slot->unread().first(rows), rows == std::ssize(slot->unread()) && job.wants_tokens()});

    slot->proposal.reset({slot->sequence, job.context(), &job.sampling(), job.stats().reply_tokens,
                          slot->is_replying() ? std::min(room, job.max_draft()) : 0});
    if (slot->proposal.draft.max_depth > 0) proposals_.push_back(&slot->proposal);
  }
  return load;
}

void Decoder::settle(Slot& slot, const Branch& branch, const Logits& logits, int first_row) {
  Job& job = *slot.job;
  const Token before_root = job.context().size() > 1 ? job.context().end()[-2] : kNoToken;
  slot.cached.append_range(branch.certain);
  if (!slot.unread().empty()) return;
  if (branch.wants_logits) {
    walk(slot, logits, first_row);
    if (!slot.cached.empty()) report(slot, logits, first_row, before_root);
  } else {
    job.end(StopReason::kLength);
  }
  job.publish();
}

// Samples as plain decoding would, and goes on while the tree has guessed the result.
void Decoder::walk(Slot& slot, const Logits& logits, int first_row) {
  Job& job = *slot.job;
  const Proposal& proposal = slot.proposal;
  const TokenTree& tree = proposal.draft.tree;
  for (const int node : proposal.nodes) ++job.stats().sources[tree[node].best_source()].drafted;
  path_.clear();
  for (int node = TokenTree::kRoot; !job.ended();) {
    const std::span row = logits.row(first_row + 1 + proposal.index_of(node));
    if (!kernels::all_finite(row)) {
      job.end(StopReason::kFailure, "the model's logits are not finite; its file may be damaged");
      return truncate(slot, 0);
    }
    const Token token = job.emit(row);
    speculator_.learn(proposal.draft, node, token);
    node = tree.child(node, token);
    if (proposal.index_of(node) < 0) break;
    ++job.stats().sources[tree[node].best_source()].accepted;
    if (job.ended()) break;
    path_.push_back(proposal.index_of(node));
    slot.cached.push_back(token);
  }
  runtime_.commit(slot.sequence, path_);
}

void Decoder::report(Slot& slot, const Logits& logits, int first_row, Token before_root) {
  const TokenTree& tree = slot.proposal.draft.tree;
  rows_.assign(1, {before_root, tree[TokenTree::kRoot].token, logits.row(first_row)});
  for (const int node : slot.proposal.nodes) {
    const std::span row = logits.row(++first_row);
    if (kernels::all_finite(row)) rows_.push_back({tree[tree[node].parent].token, tree[node].token, row});
  }
  const std::span context = slot.job->context();
  speculator_.observe({slot.sequence, context, std::exchange(slot.observed, static_cast<int>(context.size())), rows_});
}

}  // namespace gallop
