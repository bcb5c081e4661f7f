#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/images/image.h"
#include "models/vision/vision_model.h"

namespace gallop {

// A projector file that fits the model. It costs nothing but its header until an image comes. Any thread may use it.
class Projector {
 public:
  // Null if the options name none. Throws an Error that names the cause, unless the projector is optional.
  static std::unique_ptr<Projector> open(const ImageOptions& options, const Model& target, const Tokenizer& tokenizer);

  Projector(const ImageOptions& options, const Model& target, const Tokenizer& tokenizer);

  // Throws an Error for a file that is no image, or is too large.
  SharedImage read(std::string file) const;
  // Adds the image's tokens, between the two that frame them.
  void append(const Image& image, std::vector<Token>& prompt) const;

  const VisionModel& model() const { return model_; }
  // The most that it will take: the weights, and the encoding of the largest image.
  size_t bytes() const;

 private:
  Gguf file_;
  VisionModel model_;
  TokenLimits limits_;
  Token open_, pad_, close_;
  mutable std::once_flag identified_;
  mutable std::string identity_;
};

}  // namespace gallop
