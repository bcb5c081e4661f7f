#include "weights/json_node.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "weights/byte_reader.h"

namespace gallop {
namespace {

constexpr size_t kMaxBytes = 128 << 20;  // The largest tokenizer.json files have about 35 MiB.
constexpr int kMaxDepth = 64;
constexpr int64_t kMaxSize = 1 << 28;

void check_length(size_t bytes, std::string_view origin) {
  if (bytes > kMaxBytes) fail("{} has {}; the limit is {}", origin, format_bytes(bytes), format_bytes(kMaxBytes));
}

// The parser's own hook for this takes quadratic time on long arrays.
void check_depth(std::string_view text, std::string_view origin) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kMaxDepth) fail("{} is nested more than {} deep", origin, kMaxDepth);
  }
}

}  // namespace

// Not the ordered kind, which takes quadratic time to read a vocabulary.
struct JsonNode::Document {
  nlohmann::json root;
  std::string origin;
};

JsonNode::JsonNode(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place)
    : document_(std::move(document)), value_(value), place_(std::move(place)) {}

JsonNode JsonNode::parse(std::string_view text, std::string origin) {
  check_length(text.size(), origin);
  check_depth(text, origin);
  nlohmann::json root;
  try {
    root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail("{} is not valid JSON: {:.200}", origin, reason.substr(reason.find("] ") + 2));
  }
  const auto document = std::make_shared<const Document>(std::move(root), std::move(origin));
  return {document, &document->root, ""};
}

JsonNode JsonNode::load(const std::filesystem::path& path) { return parse(read_text(path), path.string()); }

JsonNode JsonNode::load_if_present(const std::filesystem::path& path) {
  return std::filesystem::exists(path) ? load(path) : parse("null", path.string());
}

JsonNode::operator bool() const { return value_ && !value_->is_null(); }
bool JsonNode::is_string() const { return value_ && value_->is_string(); }
bool JsonNode::is_array() const { return value_ && value_->is_array(); }

JsonNode JsonNode::member(std::string_view key, const nlohmann::json* value) const {
  return {document_, value, std::format("{}{}{}", place_, place_.empty() ? "" : ".", key)};
}

JsonNode JsonNode::operator[](std::string_view key) const {
  return member(key, value_ && value_->contains(key) ? &value_->at(key) : nullptr);
}

std::vector<JsonNode> JsonNode::items() const {
  std::vector<JsonNode> items;
  if (!*this) return items;
  if (!is_array()) refuse("should be an array");
  for (const auto& item : *value_) items.push_back({document_, &item, std::format("{}[{}]", place_, items.size())});
  return items;
}

std::vector<std::pair<std::string, JsonNode>> JsonNode::members() const {
  std::vector<std::pair<std::string, JsonNode>> members;
  if (!*this) return members;
  if (!value_->is_object()) refuse("should be an object");
  for (const auto& [key, value] : value_->items()) members.emplace_back(key, member(key, &value));
  return members;
}

template <class T>
T JsonNode::get() const {
  if (!*this) refuse("is missing");
  if (std::is_same_v<T, int64_t> && !value_->is_number_integer()) refuse("should be a whole number");
  if (std::is_same_v<T, double> && !value_->is_number()) refuse("should be a number");
  if (std::is_same_v<T, bool> && !value_->is_boolean()) refuse("should be true or false");
  if (std::is_same_v<T, std::string> && !value_->is_string()) refuse("should be a string");
  return value_->get<T>();
}

template int64_t JsonNode::get() const;
template double JsonNode::get() const;
template bool JsonNode::get() const;
template std::string JsonNode::get() const;

int64_t JsonNode::size() const {
  const auto value = get<int64_t>();
  if (value < 1 || value > kMaxSize) refuse(std::format("is {}, but should be from 1 to {}", value, kMaxSize));
  return value;
}

void JsonNode::refuse(std::string_view problem) const {
  fail("{}: {} {}", document_->origin, place_.empty() ? "the document" : place_, problem);
}

std::string read_text(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const MappedFile file(path);
  check_length(file.bytes().size(), path.string());
  const std::string_view text = as_text(file.bytes());
  return std::string(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

}  // namespace gallop
