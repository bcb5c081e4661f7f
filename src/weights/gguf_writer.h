#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "weights/tensor.h"

namespace gallop {

// Collects a model's description, then writes the file in one pass.
//
//   GgufWriter writer;
//   writer.set("general.architecture", "llama");
//   writer.set("llama.block_count", 2u);
//   writer.add_tensor("output.weight", TensorType::kQ8_0, {64, 100}, values);
//   writer.save(path);
class GgufWriter {
 public:
  using Value = std::variant<bool, uint16_t, uint32_t, int32_t, float, std::string, std::vector<bool>,
                             std::vector<int32_t>, std::vector<float>, std::vector<std::string>>;
  using Sink = std::function<void(std::span<const std::byte>)>;
  // Called by `save`. Passes a tensor's bytes to the sink, in pieces of any size.
  using Producer = std::function<void(const Sink&)>;

  // Replaces any earlier value of the key.
  void set(std::string key, Value value);

  // `shape` has the fastest axis first.
  void add_tensor(std::string name, TensorType type, std::vector<int64_t> shape, Producer producer);
  // Quantises `values` at once.
  void add_tensor(std::string name, TensorType type, std::vector<int64_t> shape, std::span<const float> values);

  // The file appears whole or not at all.
  void save(const std::filesystem::path& path) const;

 private:
  struct Pending {
    Tensor tensor;
    Producer producer;
  };

  std::string header() const;

  std::map<std::string, Value> metadata_;
  std::vector<Pending> tensors_;
};

}  // namespace gallop
