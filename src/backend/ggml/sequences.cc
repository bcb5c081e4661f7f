#include "backend/ggml/sequences.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <ranges>

#include "backend/ggml/buckets.h"
#include "backend/ggml/step_windows.h"
#include "base/error.h"
#include "base/memory.h"

namespace gallop::ggml {
namespace {

constexpr int kCellAlignment = 256;
constexpr int kNoSequence = -2;

int cell_bucket(int cells) {
  return round_up(cells, std::max(1024, static_cast<int>(std::bit_floor(static_cast<unsigned>(cells))) / 8));
}

}  // namespace

std::vector<int32_t> position_runs(std::span<const Position> positions) {
  std::vector<int32_t> runs;
  for (const int axis : {0, 1, 2, 0}) {
    for (const Position& position : positions) runs.push_back(position[axis]);
  }
  return runs;
}

int Layout::cells() const { return round_up(context + sequences * kMaxDrafts + kWidestBucket, kCellAlignment); }

bool Layout::has_windows() const { return std::ranges::any_of(sights, std::identity(), &Sight::window); }

size_t Layout::most_indices() const {
  const size_t for_sequence = recurrent ? 4 * (kMaxPassRows + 4 * kMaxDrafts + history) : 0;
  return (sights.size() * kMaxPassRows + Pass::kFirstMask + 4) * kMaxPassRows + sequences * for_sequence;
}

std::vector<int> Pass::shape() const {
  std::vector<int> shape = {cells, advances, drafts, straight ? 1 : 0};
  for (const auto& list : lists) shape.push_back(static_cast<int>(list.size()));
  for (const auto& [list, start] : runs) shape.append_range(std::array<int, 2>{list, start});
  return shape;
}

size_t Pass::offset(size_t list) const {
  size_t total = 0;
  for (const auto& before : std::span(lists).first(list)) total += round_up<size_t>(before.size(), kAlignment);
  return total;
}

void Pass::pack(std::vector<int32_t>& packed) const {
  packed.resize(offset(lists.size()));
  for (size_t list = 0; list < lists.size(); ++list) std::ranges::copy(lists[list], packed.begin() + offset(list));
}

Sequences::Sequences(const Layout& layout)
    : layout_(layout),
      sequences_(layout.sequences),
      owners_(layout.cells(), kNoOwner),
      indices_(layout.cells()),
      end_changed_(layout.cells()) {}

Pass Sequences::plan(std::span<const Branch> branches) {
  size_t certain = 0;
  for (const Branch& branch : branches) certain += branch.certain.size();
  check_room(certain);

  Pass pass{std::vector<std::vector<int32_t>>(Pass::kFirstMask)};
  rows_.clear();
  for (const Branch& branch : branches) add_rows(branch, pass);
  pass.outputs = static_cast<int>(pass.lists[Pass::kOutputs].size());
  pass.lists[Pass::kOutputs].resize(bucket(pass.outputs));

  std::vector<int> padding(bucket(pass.rows) - pass.rows);
  for (int& cell : padding) rows_.push_back({kNoSequence, 0, cell = take_cell()});
  release(padding, 0);
  plan_rows(pass);
  for (const Sight sight : layout_.sights) pass.lists.push_back(plan_mask(sight, pass));
  if (layout_.recurrent) {
    std::vector<Window> windows;
    for (const Branch& branch : branches) {
      windows.emplace_back(branch.sequence, std::exchange(sequences_[branch.sequence].unreplayed, 0),
                           branch.certain.size(), branch.drafts.size());
    }
    plan_windows(layout_, windows, pass);
  }

  if (first_changed_ < end_changed_) {
    pass.first_changed = first_changed_;
    pass.owners.assign(owners_.begin() + first_changed_, owners_.begin() + end_changed_);
    pass.indices.assign(indices_.begin() + first_changed_, indices_.begin() + end_changed_);
  }
  first_changed_ = layout_.cells();
  end_changed_ = 0;
  // The tables would let a row see the later ones, so they hear of these cells in the next pass.
  for (const Row& row : rows_) {
    if (row.sequence != kNoSequence && !row.is_draft) own(row.sequence, row.cell);
  }
  return pass;
}

void Sequences::commit(int sequence, std::span<const int> path) {
  check_room(path.size());
  Sequence& state = sequences_[sequence];
  for (const int draft : path) own(sequence, state.draft_cells[draft]);
  for (const int draft : path | std::views::reverse) state.draft_cells.erase(state.draft_cells.begin() + draft);
  release(state.draft_cells, 0);
  if (layout_.recurrent) state.unreplayed += static_cast<int>(path.size());
}

int Sequences::truncate(int sequence, int length) {
  Sequence& state = sequences_[sequence];
  const int surplus = std::max(0, static_cast<int>(state.cells.size()) - length);
  const bool lost = layout_.recurrent && surplus > state.unreplayed;
  state.unreplayed = std::max(0, state.unreplayed - surplus);
  disown(sequence, lost ? 0 : state.cells.size() - surplus);
  return static_cast<int>(state.cells.size());
}

void Sequences::refill(int sequence, int kept, int length) {
  Sequence& state = sequences_[sequence];
  check_room(std::max(0, length - static_cast<int>(state.cells.size())));
  disown(sequence, kept);
  state.unreplayed = 0;
  while (std::ssize(state.cells) < length) own(sequence, take_cell());
}

std::vector<std::pair<int, int>> Sequences::free_runs() const {
  std::vector<std::pair<int, int>> runs;
  for (auto free = released_; !free.empty(); free.pop()) {
    if (runs.empty() || runs.back().first + runs.back().second != free.top()) runs.emplace_back(free.top(), 0);
    ++runs.back().second;
  }
  return runs;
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

void Sequences::own(int sequence, int cell) {
  Sequence& state = sequences_[sequence];
  owners_[cell] = static_cast<float>(sequence);
  indices_[cell] = static_cast<float>(state.cells.size());
  note_change(cell);
  state.cells.push_back(cell);
  state.end = std::max(state.end, cell + 1);
}

void Sequences::disown(int sequence, size_t keep) {
  Sequence& state = sequences_[sequence];
  release(state.draft_cells, 0);
  if (keep == state.cells.size()) return;
  for (const int cell : state.cells | std::views::drop(keep)) {
    owners_[cell] = kNoOwner;
    note_change(cell);
  }
  release(state.cells, keep);
  state.end = keep == 0 ? 0 : std::ranges::max(state.cells) + 1;
}

void Sequences::release(std::vector<int>& cells, size_t keep) {
  for (const int cell : cells | std::views::drop(keep)) released_.push(cell);
  cells.resize(keep);
}

void Sequences::note_change(int cell) {
  first_changed_ = std::min(first_changed_, cell);
  end_changed_ = std::max(end_changed_, cell + 1);
}

void Sequences::add_rows(const Branch& branch, Pass& pass) {
  assert(std::ssize(branch.drafts) <= (layout_.recurrent ? layout_.longest_chain : kMaxDrafts));
  Sequence& state = sequences_[branch.sequence];
  // A recurrent layer keeps no state after a draft, so a chain that grows is run again from its start.
  const int kept = layout_.recurrent ? 0 : branch.old_drafts;
  release(state.draft_cells, kept);
  const int start = static_cast<int>(state.cells.size());
  const int certain = static_cast<int>(branch.certain.size());
  const int first = static_cast<int>(rows_.size());
  for (int i = 0; i < certain; ++i, ++pass.rows) {
    rows_.push_back({branch.sequence, start + i, take_cell(), branch.position(start, i), i > 0 ? first + i - 1 : -1});
  }
  if (branch.wants_logits && certain > 0) pass.lists[Pass::kOutputs].push_back(pass.rows - 1);

  for (int draft = 0; draft < std::ssize(branch.drafts); ++draft) {
    assert(!layout_.recurrent || branch.parents[draft] == draft - 1);
    const int parent = certain + branch.parents[draft] >= 0 ? first + certain + branch.parents[draft] : -1;
    const int index = parent < 0 ? start : rows_[parent].index + 1;
    if (draft >= kept) state.draft_cells.push_back(take_cell());
    rows_.push_back({branch.sequence, index, state.draft_cells[draft], branch.position(start, index - start), parent,
                     true, draft < kept});
    if (draft >= branch.old_drafts) pass.lists[Pass::kOutputs].push_back(pass.rows);
    if (draft >= kept) ++pass.rows;
  }
}

void Sequences::plan_rows(Pass& pass) const {
  auto& lists = pass.lists;
  const int count = bucket(pass.rows);
  std::vector<Position> positions;
  for (int i = 0; const Row& row : rows_) {
    pass.cells = std::max({pass.cells, row.cell + 1, row.sequence == kNoSequence ? 0 : sequences_[row.sequence].end});
    if (row.is_old) continue;
    positions.push_back(row.position);
    lists[Pass::kCells].push_back(row.cell);
    lists[Pass::kOwners].push_back(row.sequence);
    lists[Pass::kIndices].push_back(row.index);
    if (layout_.convolves_chains) lists[Pass::kPrevious].push_back(row.parent < 0 ? count : i - 1);
    ++i;
  }
  lists[Pass::kPositions] = position_runs(positions);
  if (layout_.convolves_chains) lists[Pass::kPrevious].push_back(count);
  pass.cells = std::min(cell_bucket(pass.cells), layout_.cells());
}

std::vector<int32_t> Sequences::plan_mask(Sight sight, const Pass& pass) const {
  std::vector<int32_t> places;
  size_t longest = 0;
  for (int i = 0, mask_row = 0; i < std::ssize(rows_); ++i) {
    const Row& row = rows_[i];
    if (row.is_old) continue;
    int seen = i;
    while (sight.drafts_see_all && row.is_draft && seen + 1 < std::ssize(rows_) && rows_[seen + 1].parent == seen)
      ++seen;
    size_t length = 0;
    for (; seen >= 0; seen = rows_[seen].parent, ++length) {
      if (sight.window > 0 && std::abs(rows_[seen].index - row.index) >= sight.window) continue;
      places.push_back(mask_row * pass.cells + rows_[seen].cell);
    }
    longest = std::max(longest, length);
    ++mask_row;
  }
  const size_t count = bucket(pass.rows);
  if (count > 0) places.resize(count * coarse_bucket(std::max(count, longest)), places.front());
  return places;
}

}  // namespace gallop::ggml
