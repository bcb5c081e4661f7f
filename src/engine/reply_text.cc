#include "engine/reply_text.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gallop {
namespace {

size_t without_partial_character(std::string_view text) {
  for (size_t length = 1; length <= std::min<size_t>(3, text.size()); ++length) {
    const size_t wanted = std::countl_one(static_cast<unsigned char>(text[text.size() - length]));
    if (wanted != 1) return wanted > length ? text.size() - length : text.size();
  }
  return text.size();
}

}  // namespace

ReplyText::ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) { std::erase(stops_, ""); }

std::optional<std::string> ReplyText::append(std::string_view piece) {
  text_ += piece;
  const auto place = [&](const std::string& stop) { return text_.find(stop, cleared_); };
  if (const auto first = std::ranges::min_element(stops_, {}, place);
      first != stops_.end() && place(*first) != std::string::npos) {
    text_.resize(cleared_ = place(*first));
    return *first;
  }
  const auto may_start_here = [&](const std::string& stop) {
    return stop.starts_with(std::string_view(text_).substr(cleared_));
  };
  while (cleared_ < text_.size() && std::ranges::none_of(stops_, may_start_here)) ++cleared_;
  return std::nullopt;
}

void ReplyText::append_exempt(std::string_view piece) {
  text_ += piece;
  if (!piece.empty()) cleared_ = text_.size();
}

std::string_view ReplyText::release(bool ended) {
  text_.erase(0, released_);
  cleared_ -= std::min(cleared_, released_);
  released_ = ended ? text_.size() : without_partial_character(std::string_view(text_).substr(0, cleared_));
  return std::string_view(text_).substr(0, released_);
}

}  // namespace gallop
