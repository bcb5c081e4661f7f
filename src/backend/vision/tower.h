#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "backend/device.h"
#include "backend/program.h"
#include "base/thread_pool.h"

// A vision tower as a list of ops on one stream, x, which has a row for each patch of an image. An op can run on any
// range of rows, once the op before it has run on all. So the work comes in short slices, and no memory grows with the
// square of the rows.
namespace gallop::vision {

// weight * (x - mean(x)) / sqrt(variance(x) + epsilon) + bias.
struct LayerNorm {
  Norm scale;
  std::vector<float> bias;
};

// x += matrix pixels.
struct AddPixels {
  Matrix matrix;
};

// [queries | keys | values] = matrix norm(x). Queries and keys are turned by the tower's rope, and all are kept.
struct Remember {
  LayerNorm norm;
  Matrix matrix;
};

// x += matrix (the softmax attention of each kept query to all the keys, with scale 1 / sqrt(head size)).
struct Attend {
  Matrix matrix;
};

enum class Gelu { kTanh, kErf };

// down gelu(up norm(x)). If `up` has more inputs than a row, it reads that many normed rows as one.
struct Perceptron {
  LayerNorm norm;
  Matrix up;
  Gelu gelu;
  Matrix down;
};

// x += perceptron(x).
struct FeedForward : Perceptron {};

// The tower's result is perceptron(x).
struct Merge : Perceptron {};

using Op = std::variant<AddPixels, Remember, Attend, FeedForward, Merge>;

struct Tower {
  int width = 0;
  int heads = 0;
  Rope rope;
  std::vector<Op> ops;  // The last is a Merge.

  int head_size() const { return width / heads; }
  const Merge& merge() const { return std::get<Merge>(ops.back()); }
  int rows_per_token() const { return merge().up.inputs() / width; }
  int token_width() const { return merge().down.outputs(); }
};

// An image, as a tower reads it. Each has an entry, or a row, for each patch.
struct Patches {
  std::vector<Position> positions;
  std::vector<float> pixels;
  std::vector<float> stream;  // What x starts as.
};

// One image on its way through a tower. It holds all the memory that this takes.
class Encoding {
 public:
  virtual ~Encoding() = default;

  // Does the next slice, and returns whether that was the last.
  bool advance();
  std::vector<float> take_result() { return std::move(result_); }

 protected:
  // A slice has the rows of `slice_tokens` tokens.
  Encoding(const Tower& tower, int rows, int slice_tokens);

  // A Merge writes the tokens of those rows to `result`.
  virtual void run(const Op& op, int first, int count, float* result) = 0;

  const Tower& tower_;
  const int rows_;

 private:
  int slice_rows_;
  size_t next_op_ = 0;
  int next_row_ = 0;
  std::vector<float> result_;
};

// A tower on a device. It loads each matrix when it first needs it, and must outlive its encodings.
class TowerRuntime {
 public:
  virtual ~TowerRuntime() = default;
  virtual std::unique_ptr<Encoding> start(Patches patches) = 0;
};

// The tower and the pool must outlive the results.
std::unique_ptr<TowerRuntime> make_cpu_tower(const Tower& tower, ThreadPool& pool);
std::unique_ptr<TowerRuntime> make_ggml_tower(const Tower& tower, DevicePtr device, ThreadPool& pool);

inline std::unique_ptr<TowerRuntime> make_tower_runtime(const Tower& tower, const DevicePtr& device, ThreadPool& pool) {
  return device ? make_ggml_tower(tower, device, pool) : make_cpu_tower(tower, pool);
}

// The most memory that an encoding of so many tokens takes, with its input and its result.
size_t encoding_bytes(const Tower& tower, int tokens);

}  // namespace gallop::vision
