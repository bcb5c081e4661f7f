#pragma once

#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "backend/runtime.h"
#include "base/thread_pool.h"
#include "models/model.h"
#include "weights/gguf_writer.h"

namespace gallop {

inline constexpr int kTinyVocabulary = 101;
inline constexpr int kTinyWidth = 256;

// The contents of a GGUF file, for a test to edit.
struct Blueprint {
  struct Weights {
    TensorType type;
    std::vector<int64_t> shape;
    std::vector<float> values;
    std::vector<std::byte> blocks;  // If not empty, stored in place of the values.
  };

  // Adds a tensor of normally distributed values.
  Weights& add(const std::string& name, TensorType type, const std::vector<int64_t>& shape, float mean, float spread);
  // In every layer, replaces the matrices called `parts` by one that holds their outputs in turn.
  void join(const std::string& joined, const std::vector<std::string>& parts);
  // Declares every matrix that may be folded to be so. That makes it another model, and as good a one.
  void fold(uint32_t block);
  // Gives every matrix a scale, and divides its values by it.
  void split_off_scales();

  std::unique_ptr<Gguf> open() const;

  std::map<std::string, GgufWriter::Value> keys;
  std::map<std::string, Weights> tensors;
  std::mt19937 random{1};
};

// A seeded random model of two layers; a hybrid has three, with attention in the middle.
Blueprint tiny_model(const std::string& architecture, TensorType type = TensorType::kF32);

// kGgml is on the devices that the tests are given, or ggml's CPU. With kSplit, the place changes every few ops.
enum class Backend { kCpu, kGgml, kSplit };

// A runtime with what it borrows.
class Runner {
 public:
  Runner(const Program& program, Backend backend, const RuntimeOptions& options = {.context = 64}, int threads = 1);

  Runtime& operator*() const { return *runtime_; }
  Runtime* operator->() const { return runtime_.get(); }

  // Appends `tokens` to sequence 0, in passes as wide as can be, and returns the logits after the last.
  std::vector<float> feed(std::span<const Token> tokens) const;

 private:
  ThreadPool pool_;
  std::unique_ptr<Runtime> runtime_;
};

// The length of the difference, over the length of `wanted`.
double relative_error(std::span<const float> found, std::span<const float> wanted);

}  // namespace gallop
