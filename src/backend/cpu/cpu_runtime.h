#pragma once

#include <memory>

#include "backend/program.h"
#include "backend/runtime.h"
#include "base/thread_pool.h"

namespace gallop {

// Runs a program on our own kernels. A row's logits depend, bit for bit, only on the tokens that lead to it.
// `pool` must outlive the runtime.
std::unique_ptr<Runtime> make_cpu_runtime(Program program, const RuntimeOptions& options, ThreadPool& pool);

// Runs some ops of a program, for a caller who runs the others and moves the values between them. These steps then take
// the place of `verify`.
class PartialRuntime : public Runtime {
 public:
  virtual void begin(std::span<const Branch> branches) = 0;
  virtual void run(int first_op, int end_op, size_t rows) = 0;
  // Moves the `kept` rows to the front of every value that waits for op `next_op` or a later one.
  virtual void keep_rows(int next_op, std::span<const int> kept) = 0;
  // The rows of the logits and of the features lie back to back.
  virtual std::span<float> row(Value value, int index) = 0;
};

std::unique_ptr<PartialRuntime> make_partial_cpu_runtime(Program program, const std::vector<bool>& chosen,
                                                         const RuntimeOptions& options, ThreadPool& pool);

}  // namespace gallop
