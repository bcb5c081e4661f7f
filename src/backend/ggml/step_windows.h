#pragma once

#include <span>

#include "backend/ggml/sequences.h"

// A recurrent layer has a window of steps for each sequence, and runs twice. The first part of the window holds the
// drafts accepted since the last pass and the certain tokens, and advances the state. The second holds the new drafts,
// and its state is thrown away; they go on the sequence's tape, for the next pass to replay. Both are padded with steps
// whose gates are zero, which leave the state as it is.
namespace gallop::ggml {

struct Window {
  int sequence, unreplayed, certain, drafts;

  int advances() const { return unreplayed + certain; }
};

// Fills in all that recurrent layers read of a pass, whose rows are counted.
void plan_windows(const Layout& layout, std::span<const Window> windows, Pass& pass);

}  // namespace gallop::ggml
