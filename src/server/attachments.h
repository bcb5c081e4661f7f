#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/image_marks.h"
#include "server/served_model.h"

namespace gallop {

// What stands for an image in the text of /apply-template and /completion.
inline constexpr std::string_view kMediaMarker = "<__media__>";

// The images of one request, numbered as they are added.
class Attachments {
 public:
  explicit Attachments(const ServedModel& model) : model_(&model) {}

  bool are_readable() const { return model_->engine.projector() != nullptr; }
  const std::vector<SharedImage>& images() const { return images_; }

  // `source` is a URL or bare base64. Returns the image's number. Throws an Error for one that cannot be had or read.
  int add(std::string_view source);
  // Replaces each image_token() with the tokens of its image.
  std::vector<Token> expand(std::vector<Token> prompt) const;

 private:
  const ServedModel* model_;
  std::vector<SharedImage> images_;
  size_t bytes_ = 0;
};

}  // namespace gallop
