#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/runtime.h"
#include "engine/images/image.h"

namespace gallop {

using Embeddings = std::shared_ptr<const std::vector<float>>;  // A row for each token of an image.

// Where the images of one prompt stand, and what they do to the positions of its tokens.
class PromptImages {
 public:
  struct Placed {
    SharedImage image;
    int first;              // The index of its first token.
    int time;               // That of all its tokens.
    Embeddings embeddings;  // Only while the model is reading it.

    int end() const { return first + image->tokens(); }
  };

  // Throws an Error for a token of an image that is not among `images`, or if the prompt ends in an image.
  PromptImages(std::span<const Token> prompt, std::span<const SharedImage> images);

  bool empty() const { return placed_.empty(); }
  // `prompt`, with a stand-in for each token of an image.
  std::vector<Token> with_stand_ins(std::span<const Token> prompt) const;
  // `length`, or less if that holds too little of an image to be sure that it is this one.
  int safe_prefix(int length) const;

  // After `read` tokens: the first image that the next pass may reach, and that lacks its embeddings. Or null.
  Placed* awaited(int read);
  // Gives its positions and embeddings to a branch that follows `read` tokens. They last until the next call.
  void complete(Branch& branch, int read);

 private:
  std::vector<Placed> placed_;
  std::vector<Position> positions_;
  std::vector<std::span<const float>> rows_;
};

}  // namespace gallop
