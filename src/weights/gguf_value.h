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
