#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <vector>

namespace gallop {
namespace {

constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

// Text below U+0300, the first combining mark, is normal already.
bool may_need_normalising(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0xCC; });
}

bool may_become_character(std::string_view bytes) {
  const size_t announced = std::countl_one(static_cast<unsigned char>(bytes.front()));
  return bytes.size() < announced && announced <= 4 &&
         std::ranges::all_of(bytes.substr(1), [](char byte) { return (byte & 0xC0) == 0x80; });
}

std::vector<int32_t> decompose(std::string_view text) {
  std::vector<int32_t> codes;
  std::array<int32_t, 4> parts{};  // Unicode promises that no canonical decomposition is longer.
  while (!text.empty()) {
    const Character character = first_character(text);
    const auto count = utf8proc_decompose_char(character.code, parts.data(), parts.size(), kNfc, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(character.size);
  }
  return codes;
}

// utf8proc would do this too, but in time quadratic in the length of a run of marks.
void order_marks(std::vector<int32_t>& codes) {
  const auto rank = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  const auto both_marks = [&](int32_t a, int32_t b) { return rank(a) != 0 && rank(b) != 0; };
  for (auto marks : codes | std::views::chunk_by(both_marks)) {
    if (marks.size() > 1) std::ranges::stable_sort(marks, {}, rank);
  }
}

void append_nfc(std::string& out, std::string_view text) {
  std::vector<int32_t> codes = decompose(text);
  order_marks(codes);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kNfc));
  for (const int32_t code : codes) append_utf8(out, code);
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (bytes[0] < 0x80) return {.code = bytes[0], .size = 1};
  int32_t code = 0;
  const auto size = utf8proc_iterate(bytes, std::ssize(text), &code);
  if (size < 0) return {.code = Character::kStrayByte, .size = 1};
  return {.code = static_cast<char32_t>(code), .size = static_cast<size_t>(size)};
}

std::string_view first_run(std::string_view text) {
  const bool valid = first_character(text).valid();
  size_t size = 0;
  while (size < text.size()) {
    if (valid && static_cast<unsigned char>(text[size]) < 0x80) {
      ++size;
      continue;
    }
    const Character character = first_character(text.substr(size));
    if (character.valid() != valid) break;
    size += character.size;
  }
  return text.substr(0, size);
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::string Utf8Stream::feed(std::string_view bytes) {
  std::string text;
  std::string_view rest = unfinished_.append(bytes);
  while (!rest.empty()) {
    const Character character = first_character(rest);
    if (!character.valid() && may_become_character(rest)) break;
    text += character.valid() ? rest.substr(0, character.size) : "\uFFFD";
    rest.remove_prefix(character.size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string to_nfc(std::string_view text) {
  std::string normal;
  while (!text.empty()) {
    const std::string_view run = first_run(text);
    if (first_character(run).valid() && may_need_normalising(run)) {
      append_nfc(normal, run);
    } else {
      normal += run;
    }
    text.remove_prefix(run.size());
  }
  return normal;
}

}  // namespace gallop
