// Choosing devices, and fitting models of true size to them. The weights have shapes, and no data.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ranges>

#include "backend/ops.h"
#include "engine/placement/deployment.h"
#include "engine/placement/device_plan.h"

namespace gallop {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr int kWidth = 5120;
constexpr int kLayers = 64;

Matrix shaped(std::string name, std::vector<int64_t> shape, TensorType type = TensorType::kQ5_K) {
  return {{std::move(name), type, std::move(shape)}};
}

Value add_attention(Ops& ops, Value x, AttentionParams params) {
  const int queries = params.heads * params.head_size, keys = params.kv_heads * params.head_size;
  params.rope = std::make_shared<Rope>(std::vector<float>(32));
  const auto [query, key, value] = ops.project({x}, shaped("q", {kWidth, queries * (params.gated ? 2 : 1)}),
                                               shaped("k", {kWidth, keys}), shaped("v", {kWidth, keys}));
  return ops.project_add(ops.attention(query, key, value, params), shaped("o", {queries, kWidth}), x);
}

Value add_dense(Ops& ops, Value x) {
  const Input hidden = ops.swiglu({x}, shaped(".ffn_gate.", {kWidth, 17408}), shaped(".ffn_up.", {kWidth, 17408}));
  return ops.project_add(hidden, shaped(".ffn_down.", {17408, kWidth}), x);
}

Value add_experts(Ops& ops, Value x) {
  return ops.experts_add(
      {x},
      {shaped("router", {kWidth, 64}), shaped(".ffn_gate_exps.", {kWidth, 512, 64}),
       shaped(".ffn_up_exps.", {kWidth, 512, 64}), shaped(".ffn_down_exps.", {512, kWidth, 64}), false, 8},
      x);
}

// Qwen3.6-27B as Q5_K_S, tapped for DFlash.
Program qwen_27b(Value (*feed_forward)(Ops&, Value) = add_dense) {
  Ops ops;
  Value x = ops.embed(shaped("embedding", {kWidth, 248320}));
  std::vector<Input> taps;
  for (int layer = 0; layer < kLayers; ++layer) {
    if (layer % 4 == 3) {
      x = add_attention(ops, x, {24, 4, 256, true});
    } else {
      const auto [mixed, gate, alpha, beta] =
          ops.project({x}, shaped("qkv", {kWidth, 10240}), shaped("z", {kWidth, 6144}), shaped("a", {kWidth, 48}),
                      shaped("b", {kWidth, 48}));
      const std::vector<float> heads(48);
      const Value recalled =
          ops.delta_net(mixed, alpha, beta, {16, 48, 128, 4, std::vector<float>(40960), heads, heads});
      x = ops.project_add({recalled, {}, gate}, shaped("out", {6144, kWidth}), x);
    }
    x = ops.end_layer(feed_forward(ops, x));
    if (layer % 15 == 1) taps.push_back({x});
  }
  const Value logits = ops.project({x}, shaped("output", {kWidth, 248320}, TensorType::kQ6_K)).front();
  Program program = std::move(ops).finish(logits);
  tap(program, taps);
  return program;
}

// Five layers as Q5_K, with a head and a queue as large as they can be.
DeviceLoad dflash() {
  Ops ops;
  Value x = ops.project({ops.receive(5 * kWidth)}, shaped("fc", {5 * kWidth, kWidth})).front();
  for (int layer = 0; layer < 5; ++layer)
    x = add_dense(ops, add_attention(ops, x, {.heads = 32, .kv_heads = 8, .head_size = 128, .window = 2048}));
  DeviceLoad load{225 * kMebibyte, 85 * kMebibyte};
  load.add_beside(device_load(std::move(ops).finish(x), {}));
  return load;
}

// A desktop takes some of a card.
DeviceOffer card(std::string name, size_t gib) {
  return {{.name = std::move(name), .total_bytes = gib << 30, .free_bytes = (gib << 30) - 600 * kMebibyte}};
}

class Fitting : public testing::Test {
 protected:
  DevicePlan fit(const std::vector<DeviceOffer>& offers) const {
    const Cargo cargo{program_, runtime_options(options_), 262144, dflash(), static_cast<int>(offers.size()) - 1};
    return plan_devices(options_, cargo, offers);
  }

  std::string held(const DevicePlan& plan, int place) const {
    return describe_ops(
        program_, {std::from_range, plan.places | std::views::transform([&](int each) { return each == place; })});
  }

  Program program_ = qwen_27b();
  EngineOptions options_{.slots = 1};
};

TEST_F(Fitting, The27BWithDflashAnd134000TokensFitsA24GiBCard) {
  options_.context_size = 134000;
  options_.key_type = TensorType::kQ5_0;
  options_.value_type = TensorType::kQ4_1;
  options_.devices.layers = kAllLayers;
  const DevicePlan plan = fit({card("A", 24)});
  EXPECT_EQ(held(plan, 0), "layers 0-63 and the head");
  EXPECT_EQ(plan.context, 134000);
  EXPECT_GE(plan.draft_window, 4096);
  EXPECT_GT(plan.uses[0].total(), 20'000 * kMebibyte);
  EXPECT_LT(plan.uses[0].total(), 23'000 * kMebibyte);
  EXPECT_THAT([&] { fit({card("A", 20)}); }, ThrowsMessage<Error>(HasSubstr("free on A. Lower -c")));
}

TEST_F(Fitting, GivesUpContextBeforeLayersAndStaysWithinTheMargin) {
  int last_context = 0;
  for (const size_t gib : {8, 12, 16, 24, 32, 48}) {
    const DeviceOffer offer = card("A", gib);
    const DevicePlan plan = fit({offer});
    EXPECT_LE(plan.uses[0].total(), offer.info.free_bytes - 1024 * kMebibyte);
    EXPECT_EQ(held(plan, kHost).empty(), gib >= 24);
    EXPECT_EQ(plan.context == 4096, gib < 24);
    EXPECT_GE(plan.context, std::exchange(last_context, plan.context));
    if (gib < 48) EXPECT_GE(plan.uses[0].total(), offer.info.free_bytes - 1400 * kMebibyte);
  }
  EXPECT_EQ(last_context, 262144);
}

TEST_F(Fitting, FillsUnlikeCardsAlikeUnlessGivenShares) {
  options_.context_size = 32768;
  const std::vector offers = {card("A", 24), card("B", 12)};
  const DevicePlan plan = fit(offers);
  EXPECT_EQ(held(plan, kHost), "");
  EXPECT_NEAR(1.0 * plan.uses[0].total() / plan.uses[1].total(), 22.4 / 10.4, 0.15);

  options_.devices.shares = {3, 1};
  EXPECT_EQ(held(fit(offers), 1), "layers 49-63 and the head");
  options_.devices.layers = 9;
  EXPECT_EQ(held(fit(offers), 0), "layers 56-62");
}

TEST_F(Fitting, LeavesExpertsOnTheHostBeforeWholeLayers) {
  program_ = qwen_27b(add_experts);
  EXPECT_THAT(held(fit({card("A", 16)}), kHost), testing::MatchesRegex("parts of layers 0-[0-9]+"));
  options_.devices.rules = {{"_exps", "CPU", 5}};
  EXPECT_EQ(held(fit({card("A", 48)}), kHost), "parts of layers 0-4");
}

TEST_F(Fitting, TheFirstRuleThatMatchesCounts) {
  const std::vector offers = {card("A", 48), card("B", 48)};
  options_.devices.rules = {{"^output", "A"}, {"put$", "CPU"}};
  EXPECT_THAT(held(fit(offers), 0), HasSubstr("the head"));
  options_.devices.rules = {{"ffn", "C"}};
  EXPECT_THAT([&] { fit(offers); }, ThrowsMessage<Error>(HasSubstr("names C, which is not among")));
  options_.devices.rules = {{"(", "A"}};
  EXPECT_THAT([&] { fit(offers); }, ThrowsMessage<Error>(HasSubstr("not a regular expression")));
}

std::vector<std::string> chosen(const DeviceOptions& options, const std::vector<DeviceInfo>& all) {
  return {std::from_range, choose_devices(options, all) | std::views::transform(&DeviceInfo::name)};
}

TEST(ChoosingDevices, TakesWorkersAndEachCardOnceAndNoRasteriserUnlessNamed) {
  using enum DeviceInfo::Kind;
  std::vector<DeviceInfo> all = {
      {"Vulkan1", "", "", kIntegratedGpu}, {"Vulkan2", "", "", kOther}, {"CPU", "", "", kOther}};
  EXPECT_THAT(chosen({}, all), ElementsAre("Vulkan1"));
  all.insert(all.end(), {{"CUDA0", "", "01:00", kGpu}, {"Vulkan0", "", "01:00", kGpu}, {"RPC0", "", "", kWorker}});
  EXPECT_THAT(chosen({}, all), ElementsAre("RPC0", "CUDA0"));
  EXPECT_THAT(chosen({.names = {{"vulkan2", "CUDA0"}}}, all), ElementsAre("Vulkan2", "CUDA0"));
  EXPECT_THAT(chosen({.split_mode = "none", .main_device = 1}, all), ElementsAre("CUDA0"));
  EXPECT_THAT(chosen({.layers = 0}, all), ElementsAre());
  EXPECT_THAT([&] { chosen({.split_mode = "row"}, all); }, ThrowsMessage<Error>(HasSubstr("row is not supported")));
  EXPECT_THAT([&] { chosen({.split_mode = "none", .main_device = 2}, all); },
              ThrowsMessage<Error>(HasSubstr("0 to 1")));
}

}  // namespace
}  // namespace gallop
