// Stands in for the little of RapidCheck that the exactness tests use: seeded draws, with no shrinking.
#pragma once

#include <functional>
#include <ostream>
#include <random>
#include <stdexcept>

// GoogleTest reports the exception.
#define RC_ASSERT(condition) ((condition) ? void() : throw std::logic_error(#condition))

namespace rc {

inline constexpr int kNominalSize = 100;
inline std::mt19937_64 draws;

namespace gen {

struct inRange {
  int least, end;
  int operator*() const { return std::uniform_int_distribution(least, end - 1)(draws); }
};

inline inRange resize(int /*size*/, inRange range) { return range; }

}  // namespace gen

namespace detail {

struct TestMetadata {};
struct TestParams {
  uint64_t seed = 1;
  int maxSuccess = 1;
};
struct configuration {
  TestParams testParams;
};
struct SuccessResult {
  template <class>
  bool is() const {
    return true;
  }
};

inline SuccessResult checkTestable(const std::function<void()>& property, TestMetadata, TestParams params) {
  draws.seed(params.seed);
  for (int i = 0; i < params.maxSuccess; ++i) property();
  return {};
}

inline void printResultMessage(SuccessResult, std::ostream&) {}

}  // namespace detail
}  // namespace rc
