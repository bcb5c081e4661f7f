#pragma once

#include <memory>
#include <span>

#include "backend/networks.h"
#include "backend/runtime.h"
#include "draft/drafter.h"

namespace gallop {

// Turns the rows of a block into offers. Row i guesses what follows a node of depth i, and may heed that node's token.
class BlockHead {
 public:
  virtual ~BlockHead() = default;

  virtual void observe(const PassReport& report) = 0;
  // Takes the first `rows` results as the sequence's block. It need not outlast the next call of `observe`.
  virtual void read(int sequence, const Logits& results, int rows) = 0;
  // Each of `nodes` must have a row in that block.
  virtual void offer(Draft& draft, std::span<const int> nodes, int source) = 0;
};

std::unique_ptr<BlockHead> make_block_head(const BlockNetwork& network, const DrafterSetting& setting);

}  // namespace gallop
