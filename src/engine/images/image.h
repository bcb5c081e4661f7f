#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "base/token.h"
#include "picture/picture.h"

namespace gallop {

// This many leading tokens of an image hold 120 bits of its digest. No image has fewer.
inline constexpr int kNamingTokens = 4;

// A client's image, measured but not decoded.
//
// In a prompt it is a run of negative tokens that spell its digest. So whatever compares, stores or shares texts by
// their tokens tells images apart too.
struct Image {
  using Digest = std::array<uint32_t, 8>;

  std::string file;
  Extent grid;     // Its tokens.
  Digest digest;   // Of all that decides their embeddings.
  Token stand_in;  // What samplers and drafters see of each.

  int tokens() const { return static_cast<int>(grid.area()); }
  Token token(int index) const { return kNoToken - 1 - static_cast<Token>(digest[index % digest.size()] >> 2); }
};

using SharedImage = std::shared_ptr<const Image>;

inline bool is_of_image(Token token) { return token < kNoToken; }

}  // namespace gallop
