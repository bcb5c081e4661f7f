#include "base/json.h"

#include <vector>

#include "base/error.h"

namespace gallop {
namespace {

// Copying and printing a value recurse.
constexpr size_t kMaxDepth = 128;
// Adding a key to an ordered object compares it with all those before. This allows one object of kMaxKeys keys, or
// smaller ones that cost as much together.
constexpr size_t kMaxKeys = 16384;
constexpr size_t kMaxKeyComparisons = kMaxKeys * kMaxKeys / 2;
constexpr size_t kMaxValues = size_t{1} << 21;

}  // namespace

void check_json_limits(std::string_view text, std::string_view what) {
  std::vector<size_t> keys;  // So far, in each open bracket.
  size_t comparisons = 0;
  size_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
    } else if (c == '{' || c == '[') {
      keys.push_back(0);
      ++values;
    } else if ((c == '}' || c == ']') && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty()) {
      comparisons += keys.back()++;
    } else if (c == ',') {
      ++values;
    }
    if (keys.size() > kMaxDepth) fail("{} is nested deeper than the limit of {} levels", what, kMaxDepth);
    if (values > kMaxValues) fail("{} has more than the limit of {} values", what, kMaxValues);
    if (comparisons > kMaxKeyComparisons) fail("{} has too many keys; one object may have {}", what, kMaxKeys);
  }
}

}  // namespace gallop
