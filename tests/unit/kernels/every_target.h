#pragma once

#include <gtest/gtest.h>
#include <hwy/highway.h>

#include <cstdint>

namespace gallop::kernels {

// A fixture that runs a test once for each instruction set that the build and the processor share:
//
//   using Softmax = EveryTarget;
//   GALLOP_ON_EVERY_TARGET(Softmax);
//   TEST_P(Softmax, SumsToOne) { ... }
class EveryTarget : public testing::TestWithParam<int64_t> {
 protected:
  EveryTarget() { hwy::SetSupportedTargetsForTest(GetParam()); }
  ~EveryTarget() override { hwy::SetSupportedTargetsForTest(0); }
};

}  // namespace gallop::kernels

#define GALLOP_ON_EVERY_TARGET(Suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const auto& target) { return hwy::TargetName(target.param); })
