#include "weights/gguf_value.h"

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"

namespace gallop {
namespace {

// Several times the largest vocabulary, and small enough that decoding cannot exhaust memory.
constexpr uint64_t kMaxArrayLength = 1 << 24;

struct KindInfo {
  std::string_view name;
  size_t size;
};

constexpr auto kKinds = std::to_array<KindInfo>({{"u8", 1},
                                                 {"i8", 1},
                                                 {"u16", 2},
                                                 {"i16", 2},
                                                 {"u32", 4},
                                                 {"i32", 4},
                                                 {"f32", 4},
                                                 {"bool", 1},
                                                 {"string", 0},
                                                 {"array", 0},
                                                 {"u64", 8},
                                                 {"i64", 8},
                                                 {"f64", 8}});

GgufKind read_kind(ByteReader& reader) {
  const auto id = reader.number<uint32_t>();
  if (id >= kKinds.size()) fail("a metadata value has the unknown type {}", id);
  return static_cast<GgufKind>(id);
}

template <class T>
constexpr bool kIsNumber = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

// Nothing if the next element cannot be given as a T. Only arrays hold int32_t, and there flags count as numbers.
template <class T>
std::optional<T> read_element(GgufKind kind, ByteReader& reader) {
  return visit_next(kind, reader, []<class Stored>(Stored stored) -> std::optional<T> {
    if constexpr (std::is_same_v<T, Stored> || (std::is_same_v<T, int32_t> && std::is_same_v<Stored, bool>) ||
                  (std::is_floating_point_v<T> && kIsNumber<Stored>)) {
      return static_cast<T>(stored);
    } else if constexpr (kIsNumber<T> && kIsNumber<Stored> && std::is_integral_v<Stored>) {
      if (std::in_range<T>(stored)) return static_cast<T>(stored);
    }
    return std::nullopt;
  });
}

template <class T>
constexpr std::string_view kDescription = std::is_same_v<T, std::string_view> ? "string"
                                          : std::is_same_v<T, bool>           ? "bool"
                                          : std::is_same_v<T, int32_t>        ? "32-bit integer"
                                          : std::is_same_v<T, int64_t>        ? "signed integer"
                                                                              : "number";

}  // namespace

GgufValue GgufValue::read(ByteReader& reader) {
  GgufValue value{.kind = read_kind(reader), .is_array = false, .count = 1};
  if (value.kind == GgufKind::kArray) {
    value = {.kind = read_kind(reader), .is_array = true, .count = reader.number<uint64_t>()};
    if (value.kind == GgufKind::kArray) fail("a metadata value is an array of arrays, which no model uses");
    if (value.count > kMaxArrayLength)
      fail("a metadata array has {} items; the limit is {}", value.count, kMaxArrayLength);
  }
  const auto start = reader.rest();
  if (value.kind == GgufKind::kString) {
    for (uint64_t i = 0; i < value.count; ++i) reader.string();
  } else {
    reader.take(value.count, kKinds[std::to_underlying(value.kind)].size);
  }
  value.bytes = start.first(start.size() - reader.rest().size());
  return value;
}

std::string GgufValue::kind_name() const {
  return std::format("{}{}", kKinds[std::to_underlying(kind)].name, is_array ? " array" : "");
}

template <class T>
T GgufValue::as(std::string_view key) const {
  ByteReader reader(bytes);
  if constexpr (requires(T values) { values.reserve(0); }) {
    using Element = T::value_type;
    T values;
    values.reserve(count);
    while (is_array && values.size() < count) {
      const auto element = read_element<Element>(kind, reader);
      if (!element) break;
      values.push_back(*element);
    }
    if (is_array && values.size() == count) return values;
    fail("{} should be an array of {}s, but its type is {}", key, kDescription<Element>, kind_name());
  } else {
    if (const auto value = is_array ? std::nullopt : read_element<T>(kind, reader)) return *value;
    fail("{} should be a {}, but its type is {}", key, kDescription<T>, kind_name());
  }
}

template int64_t GgufValue::as(std::string_view) const;
template double GgufValue::as(std::string_view) const;
template bool GgufValue::as(std::string_view) const;
template std::string_view GgufValue::as(std::string_view) const;
template std::vector<int32_t> GgufValue::as(std::string_view) const;
template std::vector<float> GgufValue::as(std::string_view) const;
template std::vector<std::string_view> GgufValue::as(std::string_view) const;

}  // namespace gallop
