#pragma once

#include <string>
#include <string_view>

namespace gallop {

// A model whose thought was closed by force may think on, and close it again. This drops such a tag from the content:
// one that starts or ends a line of prose. Between code fences, and once a line starts with markup, everything is kept,
// because it may be a file that the model is writing.
class StrayTagFilter {
 public:
  // An empty tag filters nothing.
  explicit StrayTagFilter(std::string_view tag) : tag_(tag), in_prose_(!tag.empty()) {}

  std::string feed(std::string_view text);
  // Ends the line too.
  std::string finish();

 private:
  void read(char byte, std::string& out);
  void pass(std::string_view text, std::string& out);

  std::string_view tag_;
  bool in_prose_;
  bool in_fence_ = false;
  std::string held_;
  std::string line_start_;  // The first bytes of the line, after its indentation.
  bool after_tag_ = false;
};

}  // namespace gallop
