#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>
#include <utility>

// In place of std::views::enumerate and std::views::chunk, which libc++ lacks.
namespace gallop {

template <std::ranges::viewable_range Range>
auto enumerate(Range&& range) {
  return std::views::zip(std::views::iota(std::ptrdiff_t{0}), std::forward<Range>(range));
}

// Spans of `size` items; the last may have fewer.
template <std::ranges::contiguous_range Range>
auto chunks(Range& range, size_t size) {
  const std::span all(range);
  return std::views::iota(size_t{0}, (all.size() + size - 1) / size) | std::views::transform([all, size](size_t index) {
           return all.subspan(index * size, std::min(size, all.size() - index * size));
         });
}

}  // namespace gallop
