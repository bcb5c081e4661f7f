#pragma once

#include <span>
#include <vector>

#include "backend/cpu/workspace.h"
#include "backend/program.h"

namespace gallop::cpu {

// Memory for a program's values. One whose last reader has run hands its memory on to a later one.
class Buffers {
 public:
  explicit Buffers(const Program& program);

  std::span<const Rows> rows() const { return rows_; }

  // Moves the `kept` rows, which are in rising order, to the front of every value that is waiting for op `next_op` or a
  // later one.
  void compact(int next_op, std::span<const int> kept) const;

 private:
  struct Life {
    int width = 0;
    int written = 0, last_read = 0;
  };

  std::vector<Life> lives_;
  std::vector<Rows> rows_;
  std::vector<Memory> memory_;
};

}  // namespace gallop::cpu
