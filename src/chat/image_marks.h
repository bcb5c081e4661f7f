#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/token.h"

// How an image travels through a template: as a numbered mark in its message's content. A mark is not UTF-8, so no
// text of a JSON request can be one.
namespace gallop {

inline constexpr char kMarkEdge = '\xFF';

std::string image_mark(int number);

struct FoundMark {
  size_t begin, end;
  int number;
};

// The first at or after `from` whose number is below `count`.
std::optional<FoundMark> find_image_mark(std::string_view text, size_t from, int count);

// What a mark becomes among the tokens of a prompt, and back.
inline Token image_token(int number) { return kNoToken - 1 - number; }
inline int image_number(Token token) { return kNoToken - 1 - token; }

}  // namespace gallop
