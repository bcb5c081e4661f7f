#include "chat/reply/stray_tag_filter.h"

#include <utility>

#include "chat/reply/tags.h"

namespace gallop {

std::string StrayTagFilter::feed(std::string_view text) {
  std::string out;
  for (const char byte : text) read(byte, out);
  return out;
}

std::string StrayTagFilter::finish() {
  if (held_ == tag_) held_.clear();
  return std::exchange(held_, {});
}

void StrayTagFilter::read(char byte, std::string& out) {
  if (after_tag_ && byte == '\n') return;
  after_tag_ = false;
  if (!held_.empty() && !tag_.substr(held_.size()).starts_with(byte)) {
    if (held_ != tag_ || byte != '\n') pass(held_, out);
    held_.clear();
  }
  if (!in_prose_ || in_fence_ || (held_.empty() && !tag_.starts_with(byte))) return pass({&byte, 1}, out);
  held_ += byte;
  if (held_ == tag_ && line_start_.empty()) {
    held_.clear();
    after_tag_ = true;
  }
}

void StrayTagFilter::pass(std::string_view text, std::string& out) {
  constexpr std::string_view kFence = "```";
  out += text;
  for (const char byte : text) {
    if (byte == '\n') line_start_.clear();
    if (line_start_.size() == kFence.size() || (line_start_.empty() && is_blank(byte))) continue;
    line_start_ += byte;
    if (line_start_ == kFence) in_fence_ = !in_fence_;
    if (line_start_ == "<" && !in_fence_) in_prose_ = false;
  }
}

}  // namespace gallop
