#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gallop {

// A place in a JSON document that someone else wrote. The place may be empty, which is also how null reads. Errors say
// where they are, as in "config.json: rope_scaling.factor should be a number".
class JsonNode {
 public:
  static JsonNode parse(std::string_view text, std::string origin);
  static JsonNode load(const std::filesystem::path& path);
  // Empty if there is no such file.
  static JsonNode load_if_present(const std::filesystem::path& path);

  explicit operator bool() const;
  bool is_string() const;
  bool is_array() const;

  // Empty unless this is an object with that key.
  JsonNode operator[](std::string_view key) const;
  // This, or `other` if this is empty and that is not.
  JsonNode otherwise(const JsonNode& other) const { return *this || !other ? *this : other; }

  // Both give nothing for an empty place.
  std::vector<JsonNode> items() const;
  std::vector<std::pair<std::string, JsonNode>> members() const;

  // T is int64_t, double, bool or std::string. Throws if the place is empty or holds something else.
  template <class T>
  T get() const;
  template <class T>
  T get_or(T fallback) const {
    return *this ? get<T>() : std::move(fallback);
  }

  // A count or a width: positive, and small enough that the product of two cannot overflow.
  int64_t size() const;
  int64_t size_or(int64_t fallback) const { return *this ? size() : fallback; }

  // Throws an Error that reads "FILE: PLACE problem".
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  struct Document;

  JsonNode(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place);
  JsonNode member(std::string_view key, const nlohmann::json* value) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string place_;
};

// The text of a file of settings, without any byte order mark.
std::string read_text(const std::filesystem::path& path);

}  // namespace gallop
