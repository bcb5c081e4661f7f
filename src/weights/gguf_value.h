#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "weights/byte_reader.h"

namespace gallop {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kGgufVersion = 3;
inline constexpr size_t kGgufAlignment = 32;  // Unless `general.alignment` says otherwise.

// The numbers are GGUF's.
enum class GgufKind : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

// Reads one element, which is not an array, and returns what `visit` makes of it. Text comes as a std::string_view.
template <class Visit>
auto visit_next(GgufKind kind, ByteReader& reader, Visit visit) {
  using enum GgufKind;
  switch (kind) {
    case kU8:
      return visit(reader.number<uint8_t>());
    case kI8:
      return visit(reader.number<int8_t>());
    case kU16:
      return visit(reader.number<uint16_t>());
    case kI16:
      return visit(reader.number<int16_t>());
    case kU32:
      return visit(reader.number<uint32_t>());
    case kI32:
      return visit(reader.number<int32_t>());
    case kU64:
      return visit(reader.number<uint64_t>());
    case kI64:
      return visit(reader.number<int64_t>());
    case kF32:
      return visit(reader.number<float>());
    case kF64:
      return visit(reader.number<double>());
    case kBool:
      return visit(reader.number<uint8_t>() != 0);
    default:
      return visit(reader.string());
  }
}

// One metadata value, left encoded in the file until someone asks for it.
struct GgufValue {
  GgufKind kind;  // For an array, that of its elements.
  bool is_array;
  uint64_t count;
  std::span<const std::byte> bytes;

  static GgufValue read(ByteReader& reader);

  // Such as "u32" or "string array".
  std::string kind_name() const;

  // T is one of the types of Gguf::find. Throws an Error that names `key` if the value is of another kind.
  template <class T>
  T as(std::string_view key) const;
};

}  // namespace gallop
