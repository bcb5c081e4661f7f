#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "weights/blame.h"
#include "weights/gguf_file.h"
#include "weights/tensor.h"

namespace gallop {

struct MetadataOverride {
  std::string key;
  std::variant<int64_t, double, bool, std::string> value;
};

// A GGUF model, in one file or split over several. Opening it checks the header and every tensor's extent.
class Gguf {
 public:
  // Throws an Error that names the file and what is wrong with it. A split model is opened by its first part.
  explicit Gguf(const std::filesystem::path& path, std::span<const MetadataOverride> overrides = {});

  const std::filesystem::path& path() const { return path_; }

  // T is int64_t (any stored integer), double (any number), bool, std::string_view, or a std::vector of int32_t (any
  // stored integers or bools), float or std::string_view. Views last as long as this object. A value of another kind
  // throws.
  template <class T>
  std::optional<T> find(std::string_view key) const {
    const auto entry = metadata().find(key);
    if (entry == metadata().end()) return std::nullopt;
    return blaming(path_, [&] { return entry->second.as<T>(key); });
  }

  // Throws if the key is absent.
  template <class T>
  T get(std::string_view key) const {
    if (auto value = find<T>(key)) return *std::move(value);
    fail("{}: the key {} is missing", path_.string(), key);
  }

  // False if the key is absent.
  bool is_array(std::string_view key) const;
  const GgufMetadata& metadata() const { return files_.front().metadata; }

  std::span<const Tensor> tensors() const { return tensors_; }
  const Tensor* find_tensor(std::string_view name) const;

  // The size of all the parts together.
  size_t file_bytes() const;

 private:
  void replace_value(const MetadataOverride& change);
  void open_other_parts();
  void index_tensors();

  std::filesystem::path path_;
  std::vector<GgufFile> files_;
  std::list<std::string> override_bytes_;  // What the views of replaced metadata point into.
  std::vector<Tensor> tensors_;
  std::unordered_map<std::string_view, const Tensor*> by_name_;
};

}  // namespace gallop
