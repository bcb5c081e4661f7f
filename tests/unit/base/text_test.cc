#include "base/text.h"

#include <gtest/gtest.h>

#include <vector>

namespace gallop {
namespace {

using namespace std::string_view_literals;

TEST(Text, EscapesControlsAndNothingElse) {
  EXPECT_EQ(escape_controls("\0\n\x1b[0m\x1f\x7f"sv), R"(\x00\x0a\x1b[0m\x1f\x7f)");
  EXPECT_EQ(escape_controls(" ~\\é日"), " ~\\é日");
}

TEST(Text, FormatsBytesInTheLargestUnitThatFits) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(1 << 20), "1.0 MiB");
  EXPECT_EQ(format_bytes(197 << 19), "98.5 MiB");
  EXPECT_EQ(format_bytes(1 << 30), "1.00 GiB");
  EXPECT_EQ(format_bytes(size_t{21} << 28), "5.25 GiB");
}

TEST(Text, JoinsWithASeparatorBetweenAllPartsEvenEmptyOnes) {
  EXPECT_EQ(join(std::vector<std::string>{}, ", "), "");
  EXPECT_EQ(join(std::vector{"a"}, ", "), "a");
  EXPECT_EQ(join(std::vector{"", "a", "", "b"}, ", "), ", a, , b");
  EXPECT_EQ(join(std::views::iota(1, 4) | std::views::transform([](int n) { return std::to_string(n); }), "x"),
            "1x2x3");
}

}  // namespace
}  // namespace gallop
