#include "engine/images/prompt_images.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace gallop {
namespace {

bool spells(std::span<const Token> text, const Image& image) {
  return image.tokens() < std::ssize(text) &&
         std::ranges::all_of(
             std::views::iota(0, image.tokens()), [&](int index) { return text[index] == image.token(index); });
}

// Of a token at or after the start of `before`, the last image to start. The text goes on from the image's longer side.
Position position_from(const PromptImages::Placed& before, int index) {
  const auto [columns, rows] = before.image->grid;
  const int within = index - before.first;
  if (index < before.end()) return {before.time, before.time + within / columns, before.time + within % columns};
  const int time = before.time + std::max(columns, rows) + index - before.end();
  return {time, time, time};
}

}  // namespace

PromptImages::PromptImages(std::span<const Token> prompt, std::span<const SharedImage> images) {
  for (int at = 0; at < std::ssize(prompt) && !images.empty(); ++at) {
    if (!is_of_image(prompt[at])) continue;
    const auto found =
        std::ranges::find_if(images, [&](const auto& each) { return spells(prompt.subspan(at), *each); });
    if (found == images.end()) fail("the prompt has token {}, which starts none of its images", prompt[at]);
    placed_.push_back({*found, at, placed_.empty() ? at : position_from(placed_.back(), at)[0]});
    at = placed_.back().end() - 1;
  }
}

std::vector<Token> PromptImages::with_stand_ins(std::span<const Token> prompt) const {
  std::vector<Token> words(prompt.begin(), prompt.end());
  for (const Placed& each : placed_) std::fill_n(&words[each.first], each.image->tokens(), each.image->stand_in);
  return words;
}

int PromptImages::safe_prefix(int length) const {
  for (const Placed& each : placed_) {
    if (length > each.first && length < each.first + kNamingTokens) return each.first;
  }
  return length;
}

PromptImages::Placed* PromptImages::awaited(int read) {
  for (auto each = std::ranges::upper_bound(placed_, read, {}, &Placed::end);
       each != placed_.end() && each->first < read + kMaxPassRows; ++each) {
    if (!each->embeddings) return &*each;
  }
  return nullptr;
}

void PromptImages::complete(Branch& branch, int read) {
  if (placed_.empty()) return;
  for (Placed& each : placed_) {
    if (each.end() <= read) each.embeddings = nullptr;
  }
  positions_.clear();
  rows_.assign(branch.certain.size(), {});
  for (int index = read; index < read + std::ssize(branch.certain); ++index) {
    const auto next = std::ranges::upper_bound(placed_, index, {}, &Placed::first);
    if (next == placed_.begin()) {
      positions_.push_back({index, index, index});
      continue;
    }
    const Placed& last = *std::prev(next);
    positions_.push_back(position_from(last, index));
    if (index >= last.end()) continue;
    const size_t width = last.embeddings->size() / last.image->tokens();
    rows_[index - read] = std::span(*last.embeddings).subspan((index - last.first) * width, width);
  }
  branch.positions = positions_;
  branch.embeddings = rows_;
}

}  // namespace gallop
