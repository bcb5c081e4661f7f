#pragma once

#include <cstddef>
#include <memory>

#include "backend/device.h"
#include "backend/runtime.h"
#include "base/thread_pool.h"

namespace gallop {

// A head whose outputs come and go: a table of rows that may grow and shrink between two uses.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual int size() const = 0;
  // New rows must then be set, each from a row in the file's layout. Any thread may set a row.
  virtual void resize(int rows) = 0;
  virtual void set_row(int row, const std::byte* blocks) = 0;
  // Reads the start of each of the first `rows` results. A row of scores may be longer than the table.
  virtual Logits score(const Logits& results, int rows) = 0;
};

// The rows have the type `type`, and take the head's norm, fold and scale. `head` and `pool` must outlive the result.
std::unique_ptr<Scorer> make_cpu_scorer(const Head& head, TensorType type, int most_rows, ThreadPool& pool);
std::unique_ptr<Scorer> make_ggml_scorer(const Head& head, TensorType type, int most_rows, DevicePtr device);

}  // namespace gallop
