#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace gallop {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kGgufVersion = 3;
inline constexpr size_t kGgufAlignment = 32;  // Unless `general.alignment` says otherwise.

// The numbers are GGUF's.
enum class GgufKind : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

// Reads a header from front to back, and throws instead of passing its end.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> rest() const { return rest_; }
  std::span<const std::byte> take(uint64_t count, size_t item_size = 1);
  std::string_view string();

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::span<const std::byte> rest_;
};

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
