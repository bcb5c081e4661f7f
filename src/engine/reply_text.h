#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gallop {

// The text of a reply as it grows. It holds back what may be the start of a stop string or of a character, and keeps
// nothing that has been released.
class ReplyText {
 public:
  explicit ReplyText(std::vector<std::string> stops);

  // Returns the stop string, if the text now has one. The text then ends before it.
  std::optional<std::string> append(std::string_view piece);
  // Adds text that no stop string may overlap.
  void append_exempt(std::string_view piece);
  // What is certain, or everything if the reply has `ended`. The view lasts until the next call.
  std::string_view release(bool ended);

 private:
  std::vector<std::string> stops_;
  std::string text_;
  size_t released_ = 0;
  size_t cleared_ = 0;  // No stop string starts before this.
};

}  // namespace gallop
