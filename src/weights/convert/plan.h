#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weights/convert/source.h"
#include "weights/gguf_writer.h"
#include "weights/json_node.h"
#include "weights/safetensors.h"

namespace gallop::convert {

// The sizes that every architecture has.
struct Sizes {
  int64_t layers;
  int64_t width;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_size;
  int64_t vocabulary;
};

// What a checkpoint becomes: an architecture takes each tensor out of it, and puts in GGUF's keys and tensors.
class Plan {
 public:
  Plan(std::string_view architecture, const JsonNode& config, const JsonNode& target_config,
       const Safetensors& checkpoint, GgufWriter& writer);

  // The text model's part of config.json.
  const JsonNode& config() const { return config_; }
  // The same of the model that a drafter is for. It may be empty.
  const JsonNode& target_config() const { return target_config_; }
  const Sizes& sizes() const { return sizes_; }
  // Whether the embeddings may serve as the output head.
  bool tied() const { return tied_; }

  // Both put the architecture's name in front of the key.
  void set(std::string_view key, GgufWriter::Value value);
  void set_size(std::string_view key, int64_t size) { set(key, static_cast<uint32_t>(size)); }
  void set_token(std::string_view role, int64_t id);

  // Names lack the wrappers "model." and "language_model.".
  bool has(const std::string& name) const { return untaken_.contains(name); }
  // Throws unless the tensor is there, and has `shape` but for axes of length 1.
  Source take(const std::string& name, const Shape& shape);
  void put(const std::string& name, Source source);

  // The names and shapes that were put. Throws if a tensor was not taken, since the model would compute something else
  // without it.
  std::vector<Tensor> finish() const;
  const Source& source(const std::string& name) const { return sources_.at(name); }

 private:
  std::string architecture_;
  JsonNode config_;
  JsonNode target_config_;
  Sizes sizes_;
  bool tied_;
  GgufWriter& writer_;
  std::map<std::string, const Tensor*> untaken_;
  std::vector<Tensor> tensors_;
  std::map<std::string, Source> sources_;
};

// A part of the model, whose tensors share a prefix on each side.
struct Scope {
  Plan& plan;
  std::string from;
  std::string to;

  static Scope layer(Plan& plan, int64_t index);

  bool has(const std::string& name) const { return plan.has(from + name); }
  Source take(const std::string& name, const Shape& shape) const { return plan.take(from + name, shape); }
  void put(const std::string& name, Source source) const { plan.put(to + name, std::move(source)); }

  // Copies NAME.weight, and NAME.bias if there is one, with the outputs in `order`.
  void copy(const std::string& name, const std::string& new_name, const Shape& shape, const Order& order = {}) const;
};

}  // namespace gallop::convert
