// What both runtimes must do with a single op, and what is ggml's alone.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "backend/ggml/encoding.h"
#include "backend/ggml/versions.h"
#include "backend/ops.h"
#include "models/tiny_model.h"
#include "test_devices.h"

namespace gallop {
namespace {

using enum TensorType;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> decode(const Tensor& tensor) {
  std::vector<float> values(tensor.weights());
  dequantize(tensor.type, tensor.data, values);
  return values;
}

// Any bytes that decode to moderate values. Unlike a quantiser, this uses every code, and is quick for every type.
std::vector<std::byte> random_blocks(TensorType type, int64_t weights, std::mt19937& random) {
  const TypeInfo& info = type_info(type);
  std::vector<std::byte> blocks;
  std::vector<std::byte> block(info.block_bytes);
  std::vector<float> values(info.block_weights);
  while (blocks.size() < byte_size(type, weights)) {
    std::ranges::generate(block, [&] { return static_cast<std::byte>(random()); });
    // Its scales have no sign, and Vulkan trusts that.
    for (int i = 0; type == kNVFP4 && i < 4; ++i) block[i] &= std::byte{0x7F};
    dequantize(type, block, values);
    const float power = std::inner_product(values.begin(), values.end(), values.begin(), 0.0f) / info.block_weights;
    if (power > 0.1f && power < 10) blocks.append_range(block);
  }
  return blocks;
}

Program product_program(Matrix table, Matrix matrix) {
  Ops ops;
  const auto [out] = ops.project({ops.embed(std::move(table))}, std::move(matrix));
  return std::move(ops).finish(out);
}

class BothRuntimes : public testing::TestWithParam<Backend> {
 protected:
  // Passes `x` through an identity matrix with the given folds.
  static std::vector<float> transform(std::vector<float> x, const std::shared_ptr<const Fold>& embedding,
                                      const std::shared_ptr<const Fold>& product) {
    const auto width = std::ssize((embedding ? embedding : product)->signs);
    x.resize(width);
    Blueprint blueprint;
    blueprint.tensors["x"] = {kF32, {width, 1}, x};
    std::vector<float>& identity = blueprint.add("identity", kF32, {width, width}, 0, 0).values;
    for (int64_t i = 0; i < width; ++i) identity[i * width + i] = 1;
    const auto file = blueprint.open();
    const Program program = product_program({.tensor = *file->find_tensor("x"), .fold = embedding},
                                            {.tensor = *file->find_tensor("identity"), .fold = product});
    return Runner(program, GetParam()).feed({{0}});
  }

  // With the first signs of Ternary Bonsai 2.
  static std::shared_ptr<Fold> make_fold(int block, int width) {
    auto fold = std::make_shared<Fold>(block, std::vector<float>{-1, -1, -1, 1, -1, 1, 1, 1});
    fold->signs.resize(width, 1);
    return fold;
  }

  static void expect_start(const std::vector<float>& found, const std::vector<float>& wanted) {
    EXPECT_LT(relative_error(std::span(found).first(wanted.size()), wanted), 1e-6 + device_tolerance());
  }
};

TEST_P(BothRuntimes, EveryWeightTypeIsReadAndMultiplied) {
  constexpr int kInputs = 512;
  constexpr int kOutputs = 19;
  constexpr Token kToken = 2;
  for (uint32_t id = 0; id <= std::to_underlying(kPTQ1_0); ++id) {
    const auto type = tensor_type_from_id(id);
    if (!type || std::ranges::contains(std::array{kI8, kI16, kI32, kI64, kF64, kQ8_1, kQ8_K}, *type)) continue;
    Blueprint blueprint;
    blueprint.tensors["matrix"] = {
        *type, {kInputs, kOutputs}, {}, random_blocks(*type, kInputs * kOutputs, blueprint.random)};
    const auto file = blueprint.open();
    const Tensor& tensor = file->tensors().front();
    const std::vector<float> values = decode(tensor);
    const auto row = [&](int index) { return values.begin() + index * tensor.columns(); };
    std::vector<float> wanted(kOutputs);
    for (int i = 0; i < kOutputs; ++i) wanted[i] = std::inner_product(row(i), row(i + 1), row(kToken), 0.0f);
    for (const bool repack : {true, false}) {
      const Runner runner(product_program({tensor}, {tensor}), GetParam(), {.context = 8, .repack = repack});
      EXPECT_LT(relative_error(runner.feed({{kToken}}), wanted), 0.01 + device_tolerance())
          << type_info(*type).name << ", repack " << repack;
    }
  }
}

TEST_P(BothRuntimes, FoldsGiveTheKnownVectors) {
  const std::vector<float> counting = {1, 2, 3, 4, 5, 6, 7, 8};
  const std::vector<float> forward = {-1, -3, -2, 4, 8, -6, -7, -5};
  expect_start(transform(counting, nullptr, make_fold(4, 64)), forward);
  expect_start(transform(forward, make_fold(4, 64), nullptr), counting);

  const auto grouped = make_fold(4, 64);
  grouped->order = {0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11};
  grouped->order.append_range(std::views::iota(12, 64));
  expect_start(transform({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, nullptr, grouped),
               {-1, -5, -2, 6, 4, -10, -3, -9, 19, -1, -4, 0});

  std::vector<float> repeating(1024);
  for (int i = 0; i < 1024; ++i) repeating[i] = std::array{5.f, -5.f, 1.f, -1.f, -3.f, 3.f, -7.f, 7.f}[i % 8] / 32;
  expect_start(transform({0, 1, 0, 2, 0, 4}, nullptr, make_fold(1024, 1024)), repeating);
}

TEST_P(BothRuntimes, DraftsNeedNoRoomInTheContext) {
  for (const char* architecture : {"llama", "qwen35"}) {
    const auto file = tiny_model(architecture, kQ8_0).open();
    const Program program = load_model(*file).program;
    const std::vector<Token> tokens(kMaxPassRows + kMaxDrafts, 7);
    std::vector<int> parents(kMaxDrafts);
    std::ranges::iota(parents, -1);
    const Runner full(program, GetParam(), {.context = kMaxPassRows});
    full.feed(std::span(tokens).first(kMaxPassRows));
    const Logits logits = full->verify({{Branch{.drafts = std::span(tokens).last(kMaxDrafts), .parents = parents}}});
    const Runner roomy(program, GetParam(), {.context = 2 * kMaxPassRows});
    EXPECT_LT(relative_error(logits.row(kMaxDrafts - 1), roomy.feed(tokens)), 0.1) << architecture;
  }
}

TEST_P(BothRuntimes, AttentionRewindsToAnyToken) {
  const auto file = tiny_model("llama", kQ8_0).open();
  const Runner runner(load_model(*file).program, GetParam());
  runner.feed({{1, 2, 3, 4, 5}});
  EXPECT_EQ(runner->truncate(0, 9), 5);
  EXPECT_EQ(runner->truncate(0, 3), 3);
  EXPECT_TRUE(runner->takes_forks());
}

INSTANTIATE_TEST_SUITE_P(Ops, BothRuntimes, testing::Values(Backend::kCpu, Backend::kGgml),
                         [](const auto& each) { return each.param == Backend::kCpu ? "Cpu" : "Ggml"; });

// Two rows of 128 weights with these 2-bit codes over and over, and a scale for each block.
std::vector<std::byte> two_bit_blocks(TensorType type, uint8_t codes, const std::vector<uint8_t>& scale_exponents) {
  std::vector<std::byte> bytes;
  for (const uint8_t exponent : scale_exponents) {
    bytes.insert(bytes.end(), {std::byte{0x55}, std::byte{exponent}});
    bytes.insert(bytes.end(), type_info(type).block_bytes - 2, std::byte{codes});
  }
  return bytes;
}

void expect_exact_encoding(TensorType type, const std::vector<std::byte>& bytes, TensorType target) {
  const Tensor tensor{"matrix", type, {128, 2}, bytes};
  const ggml::Encoding encoding = ggml::choose_encoding(tensor);
  EXPECT_EQ(encoding.type, target != kF16 && ggml::has_type(kQ2_0) ? kQ2_0 : target);
  ThreadPool pool(1);
  std::vector<float> mean(tensor.weights());
  for (int plane = 0; plane < encoding.planes; ++plane) {
    std::vector<std::byte> encoded;
    ggml::encode_plane(tensor, encoding, plane, pool, [&](auto piece) { encoded.append_range(piece); });
    const std::vector<float> values = decode({"plane", encoding.type, tensor.shape, encoded});
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += values[i] / encoding.planes;
  }
  EXPECT_EQ(mean, decode(tensor));
}

TEST(Ggml, TypesThatItLacksAreConvertedExactly) {
  constexpr uint8_t kTernary = 0b00'01'10'10;
  constexpr uint8_t kEveryCode = 0b11'10'01'00;
  expect_exact_encoding(kPQ2_0, two_bit_blocks(kPQ2_0, kTernary, {0x24, 0xA8}), kQ1_0);
  expect_exact_encoding(kPQ2_0, two_bit_blocks(kPQ2_0, kEveryCode, {0x24, 0xA8}), kQ4_0);
  expect_exact_encoding(kQ2_0, two_bit_blocks(kQ2_0, kTernary, {0x24, 0x24, 0x30, 0x30}), kQ1_0);
  expect_exact_encoding(kQ2_0, two_bit_blocks(kQ2_0, kTernary, {0x24, 0x25, 0x30, 0x30}), kQ4_0);

  std::vector<std::byte> bytes(256);
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % 127 | (i & 128));  // No NaN.
  expect_exact_encoding(kF8_E4M3, bytes, kF16);
  expect_exact_encoding(kPTQ1_0, bytes, kQ1_0);
}

TEST(Ggml, ARowsShortlistHasItsBestLogits) {
  const auto file = tiny_model("qwen35").open();
  const Runner runner(load_model(*file).program, Backend::kGgml, {.context = 8, .shortlist = 9});
  const std::vector<Token> tokens = {1, 2, 3};
  const std::vector<int> parents = {-1, 0, 1};
  const Logits logits = runner->verify({{Branch{0, tokens, true, tokens, parents}}});
  for (int row = 0; row < 4; ++row) {
    std::vector all(std::from_range, logits.row(row));
    ASSERT_EQ(logits[row].shortlist.size(), 9);
    for (const auto [token, logit] : logits[row].shortlist) {
      EXPECT_EQ(logit, std::ranges::max(all));
      EXPECT_EQ(std::exchange(all.at(token), -INFINITY), logit);
    }
  }
}

TEST(Ggml, ARequestThatGivesNanLeavesNothingBehind) {
  const auto file = tiny_model("qwen35", kPQ2_0).open();
  const Runner runner(load_model(*file).program, Backend::kGgml, {.sequences = 2, .context = 64, .shortlist = 9});
  const std::vector<Token> text(9, 1), broken(12, 1);
  const std::vector wanted = runner.feed(text);
  runner->truncate(0, 0);

  const std::vector<float> nans(kTinyWidth, NAN);
  const std::vector<std::span<const float>> embeddings(broken.size(), nans);
  EXPECT_THAT(
      runner->verify({{Branch{.sequence = 1, .certain = broken, .wants_logits = true, .embeddings = embeddings}}})[0]
          .shortlist,
      testing::IsEmpty());
  runner->truncate(1, 0);
  EXPECT_EQ(runner.feed(text), wanted);
}

TEST(Ggml, NamesWhatFallsBackToTheCpu) {
  Blueprint blueprint;
  blueprint.add("rare", kTQ1_0, {256, 8}, 0, 1);
  const auto file = blueprint.open();
  const Program program = product_program({file->tensors().front()}, {file->tensors().front()});
  const DevicePtr device = TestDevices("CPU").last();
  if (find_objections(device, program, {}).back().empty()) GTEST_SKIP() << "the device has TQ1_0";
  EXPECT_THAT(Runner(program, Backend::kGgml)->describe(),
              testing::Contains(testing::ContainsRegex("no MUL_MAT for tq1_0.* fall back to the CPU.*: rare")));
}

TEST(Ggml, RefusesWhatItCannotDo) {
  const auto file = tiny_model("llama", kQ8_0).open();
  const Program program = load_model(*file).program;
  EXPECT_THAT([&] { open_device("Abacus0", 1); },
              ThrowsMessage<Error>(testing::ContainsRegex("\"Abacus0\"; it has .*CPU")));
  EXPECT_THAT([&] { Runner(program, Backend::kGgml, {.context = 8, .key_type = kQ4_K}); },
              ThrowsMessage<Error>(HasSubstr("Q4_K")));

  const Runner runner(program, Backend::kGgml, {.context = 4});
  EXPECT_THAT([&] { runner.feed({{1, 2, 3, 4, 5}}); }, ThrowsMessage<Error>(HasSubstr("context of 4 tokens is full")));
  EXPECT_EQ(runner->truncate(0, 9), 0);
}

}  // namespace
}  // namespace gallop
