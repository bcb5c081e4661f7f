#include "weights/gguf.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "weights/names.h"

namespace gallop {
namespace {

bool is_part(const GgufFile& file, int number, int count) {
  const auto holds = [&](std::string_view key, int expected) {
    const auto entry = file.metadata.find(key);
    return entry != file.metadata.end() && entry->second.as<int64_t>(key) == expected;
  };
  return holds("split.no", number - 1) && holds("split.count", count);
}

template <class T>
std::string as_stored(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string as_stored(const std::string& text) { return as_stored<uint64_t>(text.size()) + text; }

}  // namespace

Gguf::Gguf(const std::filesystem::path& path, std::span<const MetadataOverride> overrides) : path_(path) {
  files_.emplace_back(path);
  if (find<int64_t>("split.count").value_or(1) > 1) open_other_parts();
  index_tensors();
  for (const MetadataOverride& change : overrides) replace_value(change);
}

bool Gguf::is_array(std::string_view key) const {
  const auto entry = metadata().find(key);
  return entry != metadata().end() && entry->second.is_array;
}

const Tensor* Gguf::find_tensor(std::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : entry->second;
}

size_t Gguf::file_bytes() const {
  size_t total = 0;
  for (const GgufFile& file : files_) total += file.mapping.bytes().size();
  return total;
}

void Gguf::replace_value(const MetadataOverride& change) {
  constexpr std::array kKinds{GgufKind::kI64, GgufKind::kF64, GgufKind::kBool, GgufKind::kString};
  const std::string& key = override_bytes_.emplace_back(change.key);
  const std::string& bytes =
      override_bytes_.emplace_back(std::visit([](const auto& value) { return as_stored(value); }, change.value));
  files_.front().metadata.insert_or_assign(
      key, GgufValue{kKinds[change.value.index()], false, 1, std::as_bytes(std::span(bytes))});
}

void Gguf::open_other_parts() {
  const auto split = SplitName::parse(path_.string());
  if (!split) {
    fail("{}: this is one part of a split model, so its name must end like -00001-of-{:05}.gguf", path_.string(),
         get<int64_t>("split.count"));
  }
  if (split->number != 1) fail("{}: name the first part of this split model, {}", path_.string(), split->part(1));
  for (int number = 1; number <= split->count; ++number) {
    const std::filesystem::path part = split->part(number);
    if (number > 1) files_.emplace_back(part);
    blaming(part, [&] {
      if (!is_part(files_.back(), number, split->count)) fail("this is not part {} of {}", number, split->count);
    });
  }
}

void Gguf::index_tensors() {
  for (GgufFile& file : files_) std::ranges::move(std::exchange(file.tensors, {}), std::back_inserter(tensors_));
  for (const Tensor& tensor : tensors_) {
    if (!by_name_.emplace(tensor.name, &tensor).second)
      fail("{}: tensor {} appears twice", path_.string(), tensor.name);
  }
  const auto expected = find<int64_t>("split.tensors.count");
  if (files_.size() > 1 && expected && *expected != std::ssize(tensors_)) {
    fail("{}: the parts should hold {} tensors, but hold {}", path_.string(), *expected, tensors_.size());
  }
}

}  // namespace gallop
