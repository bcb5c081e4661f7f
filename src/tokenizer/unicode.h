#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gallop {

// One character of a text, or one byte that belongs to no character.
struct Character {
  static constexpr char32_t kStrayByte = 0xFFFFFFFF;

  char32_t code;
  size_t size;  // In bytes.

  bool valid() const { return code != kStrayByte; }
};

// `text` is not empty.
Character first_character(std::string_view text);

// The longest prefix that is all valid UTF-8, or else all stray bytes.
std::string_view first_run(std::string_view text);

void append_utf8(std::string& text, char32_t code);

// Makes valid UTF-8 of bytes that come in pieces. A character waits for its last byte, and a stray byte becomes U+FFFD.
class Utf8Stream {
 public:
  std::string feed(std::string_view bytes);

 private:
  std::string unfinished_;
};

// Normalisation Form C. Stray bytes pass through.
std::string to_nfc(std::string_view text);

}  // namespace gallop
