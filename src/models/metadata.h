#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "weights/gguf.h"

namespace gallop {

// The keys of a file that share a prefix, such as "llama.". Every error names the whole key.
class Metadata {
 public:
  // No real count comes near this, and two of them multiply without overflow.
  static constexpr int kMaxCount = 1 << 30;

  Metadata(const Gguf& file, std::string prefix) : file_(&file), prefix_(std::move(prefix)) {}

  std::string name(std::string_view key) const { return prefix_ + std::string(key); }
  bool is_array(std::string_view key) const { return file_->is_array(name(key)); }

  // T is one of the types of Gguf::find.
  template <class T>
  std::optional<T> find(std::string_view key) const {
    const auto entry = file_->metadata().find(name(key));
    if (entry == file_->metadata().end()) return std::nullopt;
    return entry->second.as<T>(entry->first);
  }

  template <class T>
  T get(std::string_view key, std::optional<T> fallback = {}) const {
    if (auto value = find<T>(key)) return *std::move(value);
    if (!fallback) fail("the key {} is missing", name(key));
    return *std::move(fallback);
  }

  int integer(std::string_view key, int least, int most, std::optional<int> fallback = {}) const;
  int count(std::string_view key, std::optional<int> fallback = {}) const {
    return integer(key, 1, kMaxCount, fallback);
  }
  // Finite and above zero.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;

 private:
  const Gguf* file_;
  std::string prefix_;
};

}  // namespace gallop
