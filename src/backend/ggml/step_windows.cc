#include "backend/ggml/step_windows.h"

#include <algorithm>
#include <ranges>

#include "backend/ggml/buckets.h"

namespace gallop::ggml {
namespace {

using Indices = std::vector<int32_t>;

void append_run(Indices& list, int first, int count, int step = 1) {
  for (int i = 0; i < count; ++i) list.push_back(first + i * step);
}

void size_parts(const Layout& layout, std::span<const Window> windows, Pass& pass) {
  const int most_advanced = std::ranges::max(windows, {}, &Window::advances).advances();
  const int most_drafts = std::ranges::max(windows, {}, &Window::drafts).drafts;
  pass.straight =
      windows.size() == 1 && windows.front().unreplayed + most_drafts == 0 && most_advanced == bucket(most_advanced);
  pass.drafts = std::min(layout.longest_chain, bucket(most_drafts + 1) - 1);
  const bool is_exact = pass.straight || most_advanced == 0 || most_advanced + most_drafts == 1;
  pass.advances = is_exact ? most_advanced : coarse_bucket(most_advanced);
}

// A step that pads repeats a row of its own sequence, as another's may not be finite.
void plan_steps(const Layout& layout, std::span<const Window> windows, Pass& pass) {
  auto& lists = pass.lists;
  Indices& steps = lists[Pass::kWindows];
  const int count = static_cast<int>(windows.size());
  const int replayed = layout.history + (pass.straight ? 0 : std::min(pass.advances, layout.longest_chain));
  const int kept = layout.history + pass.drafts;
  for (int i = 0, row = count * replayed; const Window& window : windows) {
    lists[Pass::kSequences].push_back(window.sequence);
    append_run(lists[Pass::kReplayed], layout.tape_start(window.sequence), replayed);
    append_run(steps, i * replayed, pass.advances - window.advances(), 0);
    append_run(steps, i * replayed, layout.history + window.unreplayed);
    append_run(steps, row, window.certain + window.drafts);
    append_run(steps, i * replayed, pass.drafts - window.drafts, 0);
    append_run(lists[Pass::kKept], static_cast<int>(steps.size()) - kept, kept);
    append_run(lists[Pass::kTapeRows], layout.tape_start(window.sequence), kept);
    append_run(lists[Pass::kResults], (i + 1) * pass.advances - window.certain, window.certain);
    append_run(lists[Pass::kResults], count * pass.advances + i * pass.drafts, window.drafts);
    row += window.certain + window.drafts;
    ++i;
  }
  const int last_result = count * (pass.advances + pass.drafts) - 1;
  for (Indices& results = lists[Pass::kResults]; std::ssize(results) < bucket(pass.rows);) {
    results.push_back(std::min(results.back() + 1, last_result));
  }
}

void plan_gates(const Layout& layout, std::span<const Window> windows, Pass& pass) {
  const int zeros = 2 * layout.zero_row();
  Indices &advancing = pass.lists[Pass::kGates], &kept = pass.lists[Pass::kTapeGates];
  Indices drafting;
  for (const int half : {0, 1}) {
    for (int own = layout.tape_gates() + half * bucket(pass.rows); const Window& window : windows) {
      const int taped = 2 * (layout.tape_start(window.sequence) + layout.history) + half;
      append_run(advancing, zeros, pass.advances - window.advances(), 0);
      append_run(advancing, taped, window.unreplayed, 2);
      append_run(advancing, own, window.certain);
      append_run(drafting, own + window.certain, window.drafts);
      append_run(drafting, zeros, pass.drafts - window.drafts, 0);
      append_run(kept, taped, pass.drafts, 2);
      own += window.certain + window.drafts;
    }
    for (Indices* list : {&advancing, &drafting, &kept}) {
      list->resize(round_up<size_t>(list->size(), Pass::kGateAlignment), zeros);
    }
  }
  advancing.append_range(drafting);
}

}  // namespace

void plan_windows(const Layout& layout, std::span<const Window> windows, Pass& pass) {
  size_parts(layout, windows, pass);
  plan_steps(layout, windows, pass);
  if (!pass.straight) plan_gates(layout, windows, pass);
  for (const auto index : {Pass::kSequences, Pass::kReplayed, Pass::kWindows, Pass::kKept, Pass::kResults}) {
    const Indices& list = pass.lists[index];
    const bool counts_up =
        !list.empty() && std::ranges::equal(list, std::views::iota(list.front()) | std::views::take(list.size()));
    // In a pass of no rows, a view of the windows would be one of the tape that they are written to.
    if (counts_up && (pass.rows > 0 || index != Pass::kWindows)) pass.runs[index] = list.front();
  }
}

}  // namespace gallop::ggml
