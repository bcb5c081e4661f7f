#include "backend/ggml/sequences.h"

#include <algorithm>
#include <cassert>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "base/memory.h"

namespace gallop::ggml {
namespace {

constexpr int kCellBucket = 256;
constexpr int kWidestBucket = 32;
constexpr uint16_t kVisible = 0;
constexpr uint16_t kHidden = 0xFC00;  // Minus infinity.

// Narrow passes are the common ones, and there a spare row costs the most.
int bucket(size_t count) {
  const int step = count <= 8 ? 1 : count <= 64 ? 8 : kWidestBucket;
  return round_up(static_cast<int>(count), step);
}

void append_run(std::vector<int32_t>& list, size_t first, size_t count) {
  list.resize(list.size() + count);
  std::iota(list.end() - count, list.end(), static_cast<int32_t>(first));
}

}  // namespace

int Layout::cells() const { return round_up(context + sequences * kMaxDrafts + kWidestBucket, kCellBucket); }

Pass::Shape Pass::shape() const {
  Shape shape{};
  std::ranges::transform(lists, shape.begin(), std::ranges::size);
  shape.back() = cells;
  return shape;
}

Pass Sequences::plan(std::span<const Branch> branches) {
  size_t certain = 0;
  for (const Branch& branch : branches) certain += branch.certain.size();
  check_room(certain);

  Pass pass;
  std::vector<Row> rows;
  std::vector<int32_t>& outputs = pass.lists[Pass::kOutputs];
  for (const Branch& branch : branches) add_rows(branch, rows, outputs);
  pass.outputs = static_cast<int>(outputs.size());
  outputs.resize(bucket(outputs.size()));

  std::vector<int> padding(bucket(rows.size()) - rows.size());
  for (int& cell : padding) {
    cell = take_cell();
    rows.push_back({.path = {cell}});
  }
  plan_attention(rows, pass);
  release(padding, 0);
  if (layout_.recurrent) plan_recurrence(branches, pass);
  return pass;
}

void Sequences::commit(int sequence, std::span<const int> path) {
  check_room(path.size());
  Sequence& state = sequences_[sequence];
  for (const int draft : path) state.cells.push_back(state.draft_cells[draft]);
  for (const int draft : path | std::views::reverse) state.draft_cells.erase(state.draft_cells.begin() + draft);
  release(state.draft_cells, 0);
  state.unreplayed += static_cast<int>(path.size());
}

int Sequences::truncate(int sequence, int length) {
  Sequence& state = sequences_[sequence];
  const int surplus = std::max(0, static_cast<int>(state.cells.size()) - length);
  const bool lost = layout_.recurrent && surplus > state.unreplayed;
  state.unreplayed = std::max(0, state.unreplayed - surplus);
  release(state.cells, lost ? 0 : state.cells.size() - surplus);
  release(state.draft_cells, 0);
  return static_cast<int>(state.cells.size());
}

std::span<const int> Sequences::settled(int sequence) const {
  const Sequence& state = sequences_[sequence];
  return std::span(state.cells).first(state.cells.size() - (layout_.recurrent ? state.unreplayed : 0));
}

void Sequences::refill(int sequence, int kept, int length) {
  Sequence& state = sequences_[sequence];
  check_room(std::max(0, length - static_cast<int>(state.cells.size())));
  release(state.cells, kept);
  release(state.draft_cells, 0);
  state.unreplayed = 0;
  std::generate_n(std::back_inserter(state.cells), length - kept, [&] { return take_cell(); });
}

void Sequences::check_room(size_t tokens) const {
  for (const Sequence& state : sequences_) tokens += state.cells.size();
  if (tokens > static_cast<size_t>(layout_.context)) fail("the context of {} tokens is full", layout_.context);
}

int Sequences::take_cell() {
  if (released_.empty()) return fresh_++;
  const int cell = released_.top();
  released_.pop();
  return cell;
}

void Sequences::release(std::vector<int>& cells, size_t keep) {
  for (const int cell : cells | std::views::drop(keep)) released_.push(cell);
  cells.resize(keep);
}

void Sequences::add_rows(const Branch& branch, std::vector<Row>& rows, std::vector<int32_t>& outputs) {
  assert(branch.drafts.size() <= kMaxDrafts);
  Sequence& state = sequences_[branch.sequence];
  // A recurrent layer keeps no state after a draft, so a chain that grows is run again from its start.
  const int kept = layout_.recurrent ? 0 : branch.old_drafts;
  release(state.draft_cells, kept);

  const size_t before = state.cells.size();
  std::generate_n(std::back_inserter(state.cells), branch.certain.size(), [&] { return take_cell(); });
  for (size_t i = 0; i < branch.certain.size(); ++i) {
    rows.push_back({branch.certain[i], std::span(state.cells).first(before + i), {state.cells[before + i]}});
  }
  if (branch.wants_logits && !branch.certain.empty()) outputs.push_back(static_cast<int>(rows.size()) - 1);

  for (int draft = kept; draft < std::ssize(branch.drafts); ++draft) {
    assert(!layout_.recurrent || branch.parents[draft] == draft - 1);
    state.draft_cells.push_back(take_cell());
    if (draft >= branch.old_drafts) outputs.push_back(static_cast<int>(rows.size()));
    Row& row = rows.emplace_back(branch.drafts[draft], state.cells);
    for (int node = draft; node >= 0; node = branch.parents[node]) row.path.push_back(state.draft_cells[node]);
  }
}

void Sequences::plan_attention(std::span<const Row> rows, Pass& pass) const {
  const auto for_each_cell = [](const Row& row, auto visit) {
    std::ranges::for_each(row.committed, visit);
    std::ranges::for_each(row.path, visit);
  };
  for (const Row& row : rows) {
    pass.lists[Pass::kTokens].push_back(row.token);
    pass.lists[Pass::kPositions].push_back(static_cast<int>(row.committed.size() + row.path.size()) - 1);
    pass.lists[Pass::kCells].push_back(row.path.front());
    for_each_cell(row, [&](int cell) { pass.cells = std::max(pass.cells, cell + 1); });
  }
  pass.cells = round_up(pass.cells, kCellBucket);
  pass.mask.assign(rows.size() * pass.cells, kHidden);
  for (size_t i = 0; i < rows.size(); ++i) {
    for_each_cell(rows[i], [&](int cell) { pass.mask[i * pass.cells + cell] = kVisible; });
  }
}

void Sequences::plan_recurrence(std::span<const Branch> branches, Pass& pass) {
  const auto unreplayed = [&](const Branch& branch) -> size_t { return sequences_[branch.sequence].unreplayed; };
  const auto widest = [&](auto width) { return bucket(std::ranges::max(branches | std::views::transform(width))); };
  const size_t history = layout_.history;
  const size_t advances = widest([&](const Branch& branch) { return unreplayed(branch) + branch.certain.size(); });
  const size_t drafts = std::min(kMaxDrafts, widest([](const Branch& branch) { return branch.drafts.size(); }));
  const size_t replayed = history + std::min<size_t>(advances, kMaxDrafts);

  auto& lists = pass.lists;
  auto& advance_window = lists[Pass::kAdvanceWindow];
  auto& draft_window = lists[Pass::kDraftWindow];
  const int zeros = static_cast<int>(branches.size() * replayed);
  size_t next_row = zeros + 1;
  for (size_t i = 0; i < branches.size(); ++i) {
    const Branch& branch = branches[i];
    lists[Pass::kSequences].push_back(branch.sequence);
    append_run(lists[Pass::kReplayed], layout_.tape_start(branch.sequence), replayed);
    append_run(lists[Pass::kTapeRows], layout_.tape_start(branch.sequence), history + drafts);

    append_run(advance_window, i * replayed, history + unreplayed(branch));
    append_run(advance_window, next_row, branch.certain.size());
    draft_window.insert(draft_window.end(), advance_window.end() - history, advance_window.end());
    append_run(draft_window, next_row + branch.certain.size(), branch.drafts.size());
    advance_window.resize((i + 1) * (history + advances), zeros);
    draft_window.resize((i + 1) * (history + drafts), zeros);

    append_run(lists[Pass::kResults], i * advances + unreplayed(branch), branch.certain.size());
    append_run(lists[Pass::kResults], branches.size() * advances + i * drafts, branch.drafts.size());
    next_row += branch.certain.size() + branch.drafts.size();
    sequences_[branch.sequence].unreplayed = 0;
  }
  lists[Pass::kReplayed].push_back(layout_.zero_row());
  lists[Pass::kResults].resize(lists[Pass::kTokens].size());
}

}  // namespace gallop::ggml
