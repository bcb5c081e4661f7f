#include "engine/decoder.h"

#include <algorithm>
#include <ranges>

#include "base/memory.h"
#include "engine/images/image_encoder.h"
#include "kernels/select.h"
#include "sampling/best_tokens.h"

namespace gallop {
namespace {

// While others are waiting for their next token, a prompt gets only this many rows of a pass.
constexpr int kSharedPromptRows = 64;

}  // namespace

void Decoder::step(std::span<Slot* const> slots, int room) {
  if (encoder_ != nullptr) encoder_->serve(slots);
  const double step_start = speculator_.now_ms();
  const Load load = gather(without_yielding(slots), room);
  if (branches_.empty()) return;
  last_context_ = load.context;
  speculator_.propose(proposals_, load);
  for (const auto [slot, branch] : std::views::zip(passengers_, branches_)) {
    branch.drafts = slot->proposal.tokens;
    branch.parents = slot->proposal.parents;
  }

  const double pass_start = speculator_.now_ms();
  const Logits logits = runtime_.verify(branches_);
  const double pass_ms = speculator_.now_ms() - pass_start;

  const double plain_ms = speculator_.planner().plain_ms(load);
  const bool is_plain = std::ranges::all_of(branches_, [](const Branch& each) { return each.drafts.empty(); });
  Logits rest = logits;
  for (const auto [slot, branch] : std::views::zip(passengers_, branches_)) {
    if (Stats& stats = slot->job->stats(); slot->is_replying()) {
      stats.plain_step_ms += ((is_plain ? pass_ms : plain_ms) - stats.plain_step_ms) / ++stats.steps;
    }
    settle(*slot, branch, rest);
    rest =
        rest.after(branch.drafts.size() + (branch.wants_logits ? 1 : 0), branch.drafts.size() + branch.certain.size());
  }
  for (Slot* slot : slots) slot->job->note_pass(pass_ms);
  speculator_.finish_step(load, pass_ms, speculator_.now_ms() - step_start);
}

void Decoder::truncate(Slot& slot, int length) {
  slot.cached.resize(runtime_.truncate(slot.sequence, length));
  speculator_.truncate(slot.sequence, static_cast<int>(slot.cached.size()));
}

std::vector<Resumable*> Decoder::parts() const {
  std::vector<Resumable*> all = {&runtime_};
  for (const Source& source : speculator_.sources()) {
    if (Resumable* state = source.drafter->state()) all.push_back(state);
  }
  return all;
}

std::vector<const SnapshotMemory*> Decoder::memories() const {
  return {std::from_range, parts() | std::views::transform([](const Resumable* part) { return &part->memory(); })};
}

Checkpoint Decoder::save(Slot& slot) {
  Checkpoint checkpoint{slot.owner};
  checkpoint.parts.push_back(runtime_.save(slot.sequence));
  checkpoint.tokens = slot.cached;
  for (Resumable* part : parts() | std::views::drop(1)) checkpoint.parts.push_back(part->save(slot.sequence));
  return checkpoint;
}

void Decoder::restore(Slot& slot, const Checkpoint& checkpoint, int length) {
  speculator_.truncate(slot.sequence, slot.observed);
  // A state that rewinds may hold far more than is wanted, and more than the context has room for.
  Snapshot wanted = checkpoint.parts.front();
  wanted.length = length;
  wanted.pages.resize(divide_up(length, kPageTokens));
  runtime_.restore(slot.sequence, wanted);
  for (const auto [part, snapshot] : std::views::zip(parts(), checkpoint.parts) | std::views::drop(1)) {
    part->restore(slot.sequence, snapshot);
  }
  slot.cached.assign_range(std::span(checkpoint.tokens).first(length));
  speculator_.truncate(slot.sequence, length);
}

// All of them, if all would yield.
std::span<Slot* const> Decoder::without_yielding(std::span<Slot* const> slots) {
  ready_.assign_range(
      slots | std::views::filter([](const Slot* slot) { return !slot->job->should_yield() && slot->readable() > 0; }));
  return ready_.empty() ? slots : ready_;
}

Load Decoder::gather(std::span<Slot* const> slots, int room) {
  passengers_.clear();
  branches_.clear();
  proposals_.clear();
  Load load{.replies = static_cast<int>(std::ranges::count_if(slots, &Slot::is_replying))};
  int prompt_rows = std::min(kMaxPassRows - load.replies, load.replies > 0 ? kSharedPromptRows : kMaxPassRows);
  // Prompts are read in turn, but the shortest may take half the rows, so as not to wait minutes for a long one.
  const Slot* shortest = std::ranges::min(
      slots, {}, [](const Slot* slot) { return std::pair(slot->is_replying(), slot->unread().size()); });
  const int reserved = shortest->is_replying() ? 0 : std::min(shortest->readable(), prompt_rows / 2);
  prompt_rows -= reserved;
  for (Slot* slot : slots) {
    Job& job = *slot->job;
    if (slot == shortest) prompt_rows += reserved;
    const int rows = slot->is_replying() ? 1 : std::min(prompt_rows, slot->readable());
    if (rows == 0) continue;
    if (!slot->is_replying()) prompt_rows -= rows;
    load.rows += rows;
    load.context += std::ssize(slot->cached);
    passengers_.push_back(slot);
    branches_.push_back(
        {slot->sequence, slot->unread().first(rows), rows == std::ssize(slot->unread()) && job.wants_tokens()});
    job.images().complete(branches_.back(), static_cast<int>(slot->cached.size()));
    branches_.back().wants_features = slot->is_replying() || (job.max_draft() > 0 && speculator_.wants_features());
    slot->proposal.reset({slot->sequence, job.words(), &job.sampling(), job.stats().reply_tokens,
                          slot->is_replying() ? std::min(room, job.max_draft()) : 0, job.owner(), job.guide()});
    if (slot->proposal.draft.max_depth > 0) proposals_.push_back(&slot->proposal);
  }
  return load;
}

// `logits` begin with the branch's own rows.
void Decoder::settle(Slot& slot, const Branch& branch, const Logits& logits) {
  Job& job = *slot.job;
  const int certain = static_cast<int>(branch.certain.size());
  slot.cached.append_range(branch.certain);
  job.note_progress(static_cast<int>(slot.cached.size()));
  path_.clear();
  if (branch.wants_logits) {
    walk(slot, logits);
  } else if (slot.unread().empty()) {
    job.end(StopReason::kLength);
  }
  if (!speculator_.sources().empty() && !job.has_bad_state() && !slot.unread().empty()) {
    report(slot, certain, branch.wants_logits, logits);
  }
  if (branch.wants_logits || job.ended()) job.publish();
}

// Samples as plain decoding would, and goes on while the tree has guessed the result.
void Decoder::walk(Slot& slot, const Logits& logits) {
  Job& job = *slot.job;
  const Proposal& proposal = slot.proposal;
  const TokenTree& tree = proposal.draft.tree;
  int depth = 0;
  for (const int node : proposal.nodes) {
    ++job.stats().sources[tree[node].best_source()].drafted;
    depth = std::max(depth, tree[node].depth);
  }
  job.stats().count_step_with_drafts(depth);
  for (int node = TokenTree::kRoot; !job.ended();) {
    const Token token = job.emit(logits[1 + proposal.index_of(node)]);
    if (token == kNoToken) break;
    speculator_.learn(proposal.draft, node, token);
    node = tree.child(node, token);
    if (proposal.index_of(node) < 0) break;
    ++job.stats().sources[tree[node].best_source()].accepted;
    job.credit(tree[node].best_source());
    ++job.stats().positions[tree[node].depth - 1].accepted;
    if (job.ended()) break;
    path_.push_back(proposal.index_of(node));
    slot.cached.push_back(token);
  }
  runtime_.commit(slot.sequence, path_);
}

void Decoder::report(Slot& slot, int certain, bool has_logits, const Logits& logits) {
  const std::span context = slot.job->words();
  const int read = static_cast<int>(slot.cached.size());
  rows_.clear();
  if (has_logits) {
    const TokenTree& tree = slot.proposal.draft.tree;
    const int root = read - static_cast<int>(path_.size()) - 1;
    add_row(root > 0 ? context[root - 1] : kNoToken, context[root], logits[0]);
    for (int row = 1; const int node : slot.proposal.nodes) {
      add_row(tree[tree[node].parent].token, tree[node].token, logits[row++]);
    }
  }
  features_.clear();
  if (!logits.feature_values.empty()) {
    for (int row = 0; row < certain; ++row) features_.push_back(logits.features(row));
    for (const int draft : path_) features_.push_back(logits.features(certain + draft));
  }
  const int known = std::exchange(slot.observed, static_cast<int>(context.size()));
  speculator_.observe({slot.sequence, context, known, rows_, read, features_, slot.job->owner()});
}

void Decoder::add_row(Token previous, Token token, const LogitRow& row) {
  VerifiedRow verified{previous, token};
  if (vocabulary_ < kFavourites || !find_best(row, vocabulary_, verified.favourites)) return;
  kernels::to_shares(verified.favourites);
  rows_.push_back(verified);
}

}  // namespace gallop
