#include <ggml.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <ranges>
#include <utility>

#include "weights/gguf.h"
#include "weights/gguf_writer.h"
#include "weights/json_node.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;
using enum TensorType;
using testing::ElementsAre;
using testing::HasSubstr;

auto refuses(const std::string& words) { return testing::ThrowsMessage<Error>(HasSubstr(words)); }

std::vector<std::byte> from_hex(const std::string& hex) {
  std::vector<std::byte> bytes;
  for (size_t i = 0; i < hex.size(); i += 2) bytes.push_back(std::byte(std::stoi(hex.substr(i, 2), nullptr, 16)));
  return bytes;
}

std::vector<std::byte> encoded(TensorType type, const std::vector<float>& values) {
  std::vector<std::byte> blocks(byte_size(type, values.size()));
  quantize(type, values, values.size(), blocks);
  return blocks;
}

std::vector<float> decoded(TensorType type, std::span<const std::byte> blocks) {
  std::vector<float> values(blocks.size() / type_info(type).block_bytes * type_info(type).block_weights);
  dequantize(type, blocks, values);
  return values;
}

std::vector<float> ternary_weights(int count) {
  std::vector<float> weights(count);
  for (int j = 0; j < count; ++j) weights[j] = ((j * j * j + j) % 131 % 3 - 1) / 64.0f;
  return weights;
}

constexpr const char* kTwoBitCodes = "1856895128660465660619585121056622115a626585461a11519a1182654815";

TEST(TensorType, AgreesWithGgmlOnEveryTypeThatItHas) {
  for (uint32_t id = 0; id < GGML_TYPE_COUNT; ++id) {
    const ggml_type_traits& traits = *ggml_get_type_traits(static_cast<ggml_type>(id));
    const auto type = tensor_type_from_id(id);
    ASSERT_EQ(type.has_value(), traits.blck_size > 0) << id;
    if (!type) continue;
    EXPECT_EQ(tensor_type_from_name(traits.type_name), type);
    EXPECT_EQ(type_info(*type).block_weights, traits.blck_size) << id;
    EXPECT_EQ(type_info(*type).block_bytes, traits.type_size) << id;
  }
  EXPECT_FALSE(tensor_type_from_name("q9_k"));
}

TEST(TensorType, TernaryBlocksMatchTheirTestVectors) {
  const std::string codes = kTwoBitCodes;
  for (const auto& [type, hex] : {std::pair{kPQ2_0, "0024" + codes},
                                  {kQ2_0, "0024" + codes.substr(0, 32) + "0024" + codes.substr(32)},
                                  {kPTQ1_0, "19eea70dfb7c967265e00bac7b33a180a179b87b9c902cb60dd10024"}}) {
    EXPECT_EQ(decoded(type, from_hex(hex)), ternary_weights(128)) << hex;
    EXPECT_EQ(encoded(type, ternary_weights(128)), from_hex(hex)) << hex;
    EXPECT_THAT(decoded(type, encoded(type, std::vector<float>(256))), testing::Each(0));
  }
}

TEST(TensorType, OneBitBlockMatchesItsTestVector) {
  std::vector<float> signs = ternary_weights(128);
  std::ranges::replace(signs, 0.0f, 1 / 64.0f);
  const auto block = from_hex("0024f6dbf6f23fe75df355dfbf7bd55ff97a");
  EXPECT_EQ(decoded(kQ1_0, block), signs);
  EXPECT_EQ(encoded(kQ1_0, signs), block);
}

TEST(TensorType, TwoBitCodeThreeIsTwiceTheScale) {
  EXPECT_THAT(decoded(kQ2_0, from_hex("003c" + std::string(32, 'f'))), testing::Each(2));
}

TEST(TensorType, F8RoundsToEvenAndSaturates) {
  EXPECT_EQ(encoded(kF8_E4M3, {17, 19, 31.5, -1e9, 1 / 1024.0, 3 / 1024.0, NAN}), from_hex("585a60fe00027f"));
  for (int code = 0; code < 256; ++code) {
    const std::vector byte{std::byte(code)};
    EXPECT_EQ(encoded(kF8_E4M3, decoded(kF8_E4M3, byte)), byte);
  }
}

TEST(TensorType, QuantisingKeepsMostOfTheSignal) {
  std::mt19937 random(1);
  std::vector<float> values(512);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  // IQ2_XXS is among those that want an importance matrix.
  for (const TensorType type : {kF32, kBF16, kQ4_1, kQ2_K, kIQ4_XS, kIQ2_XXS, kMXFP4, kNVFP4}) {
    double error = 0;
    for (const auto [before, after] : std::views::zip(values, decoded(type, encoded(type, values)))) {
      error += (before - after) * (before - after) / values.size();
    }
    EXPECT_LT(error, 0.25) << type_info(type).name;
  }
  EXPECT_THAT([] { decoded(kI32, from_hex("00000000")); }, refuses("I32 cannot hold weights"));
}

template <class... Numbers>
std::string raw(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof(numbers)) + ...);
}

class GgufTest : public testing::Test {
 protected:
  GgufTest() { fs::create_directories(folder); }
  ~GgufTest() override { fs::remove_all(folder); }

  std::string saved() {
    writer.save(path);
    return read_text(path);
  }

  Gguf open(const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    return Gguf(path);
  }

  // Overwrites what follows `marker`.
  static std::string patched(std::string bytes, std::string_view marker, const std::string& patch) {
    return bytes.replace(bytes.find(marker) + marker.size(), patch.size(), patch);
  }

  void add_samples() {
    writer.set("count", 7u);
    writer.set("names", std::vector<std::string>{"a", "", "bc"});
    writer.add_tensor("first", kF32, {3}, std::vector<float>{1, 2, 3});
    writer.add_tensor("other", kQ8_0, {32, 4, 4}, ternary_weights(512));
  }

  fs::path folder = fs::temp_directory_path() / std::format("gallop-weights-{}", getpid());
  fs::path path = folder / "model.gguf";
  GgufWriter writer;
};

TEST_F(GgufTest, ValuesConvertOnlyWithoutLoss) {
  add_samples();
  writer.set("ratio", 0.5f);
  writer.set("flags", std::vector{true, false});
  writer.set("huge", std::vector<int32_t>{-1});
  const Gguf model = open(patched(saved(), "huge", raw(GgufKind::kArray, GgufKind::kU32)));
  EXPECT_EQ(model.get<int64_t>("count"), 7);
  EXPECT_EQ(model.get<double>("count"), 7);
  EXPECT_EQ(model.get<double>("ratio"), 0.5);
  EXPECT_THAT(model.get<std::vector<std::string_view>>("names"), ElementsAre("a", "", "bc"));
  EXPECT_THAT(model.get<std::vector<int32_t>>("flags"), ElementsAre(1, 0));
  EXPECT_TRUE(model.is_array("flags"));
  EXPECT_FALSE(model.is_array("count") || model.is_array("absent") || model.find<bool>("absent"));
  EXPECT_THAT([&] { model.get<bool>("absent"); }, refuses("model.gguf: the key absent is missing"));
  EXPECT_THAT([&] { model.find<int64_t>("ratio"); }, refuses("model.gguf: ratio should be a signed integer"));
  EXPECT_THAT([&] { model.find<bool>("flags"); }, refuses("its type is bool array"));
  EXPECT_THAT([&] { model.find<std::vector<float>>("ratio"); }, refuses("should be an array of numbers"));
  EXPECT_THAT([&] { model.find<std::vector<int32_t>>("huge"); }, refuses("32-bit integers"));
}

TEST_F(GgufTest, TensorsComeBack) {
  add_samples();
  const Gguf model = open(saved());
  EXPECT_THAT(decoded(kF32, model.find_tensor("first")->data), ElementsAre(1, 2, 3));
  EXPECT_EQ(model.find_tensor("other")->rows(), 16);
  EXPECT_TRUE(std::ranges::equal(model.tensors()[1].data, encoded(kQ8_0, ternary_weights(512))));
  EXPECT_EQ(model.find_tensor("absent"), nullptr);
}

TEST_F(GgufTest, EveryTruncationIsRefused) {
  add_samples();
  const std::string bytes = saved();
  for (size_t size = kGgufMagic.size(); size < bytes.size(); ++size) {
    EXPECT_THAT([&] { open(bytes.substr(0, size)); }, refuses("truncated")) << size;
  }
}

TEST_F(GgufTest, AnyDamagedHeaderByteIsRefusedOrHarmless) {
  add_samples();
  const std::string bytes = saved();
  const size_t header = bytes.find(raw(1.0f, 2.0f));
  for (size_t at = 0; at < header; ++at) {
    for (const int flip : {0x01, 0x08, 0x80, 0xff}) {
      std::string damaged = bytes;
      damaged[at] ^= flip;
      try {
        const Gguf model = open(damaged);
        for (const Tensor& tensor : model.tensors()) {
          EXPECT_EQ(tensor.data.size(), byte_size(tensor.type, tensor.weights()));
          EXPECT_TRUE(damaged.contains(as_text(tensor.data)));
        }
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("model.gguf: "));
      }
    }
  }
}

TEST_F(GgufTest, DamageIsNamed) {
  add_samples();
  writer.set("general.alignment", 32u);
  const std::string bytes = saved();
  const auto first = [&](auto... fields) { return patched(bytes, "first", raw(fields...)); };
  const std::string name_length = raw(uint64_t{5});
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "the file is empty"},
      {"<html>", "not a GGUF file"},
      {"version https://git-lfs", "Git LFS pointer"},
      {raw(uint64_t{9}) + "{\"a\":{}}", "safetensors"},
      {patched(bytes, "GGUF", raw(1)), "version 1 is not supported"},
      {patched(bytes, "GGUF", raw(3, uint64_t{1} << 40)), "tensors; the limit is"},
      {patched(bytes, "count", raw(13)), "unknown type 13"},
      {patched(bytes, "names", raw(GgufKind::kArray, GgufKind::kArray)), "array of arrays"},
      {patched(bytes, "names", raw(GgufKind::kArray, GgufKind::kU64, uint64_t{1} << 61)), "items; the limit is"},
      {patched(bytes, name_length, "names"), "the key names appears twice"},
      {patched(bytes, "alignment", raw(GgufKind::kU32, 0)), "should be a power of two"},
      {std::string(bytes).replace(bytes.find("other"), 5, "first"), "tensor first appears twice"},
      {first(5), "has 5 axes"},
      {first(1, int64_t{-3}), "impossible shape [-3]"},
      {patched(bytes, "other", raw(3, int64_t{1} << 32, int64_t{1} << 32)), "impossible shape"},
      {first(1, int64_t{3}, 100), "unknown type 100"},
      {first(1, int64_t{3}, kQ4_K), "Q4_K needs a multiple of 256"},
      {first(1, int64_t{9}), "needs 36 bytes as F32, but the next tensor starts after 32"},
      {first(1, int64_t{3}, kF32, uint64_t{4}), "not aligned"},
      {first(1, int64_t{3}, kF32, -uint64_t{32}), "truncated"},
  };
  for (const auto& [damaged, words] : cases) EXPECT_THAT([&] { open(damaged); }, refuses(words));
}

TEST_F(GgufTest, TheRoomThatATensorTakesDecidesWhatId42Means) {
  const auto under_42 = [&](TensorType type, int64_t weights) {
    GgufWriter copy = writer;
    copy.add_tensor("ternary", type, {weights}, ternary_weights(weights));
    copy.save(path);
    return patched(read_text(path), "ternary", raw(1, weights, 42));
  };
  for (const TensorType type : {kQ2_0, kPQ2_0}) {
    const Gguf model = open(under_42(type, 1280));
    EXPECT_EQ(model.tensors()[0].type, type);
    EXPECT_EQ(decoded(type, model.tensors()[0].data), ternary_weights(1280));
  }
  EXPECT_THAT([&] { open(under_42(kQ2_0, 128)); }, refuses("too small to tell"));
  EXPECT_THAT([&] { open(under_42(kQ4_0, 1280)); }, refuses("neither Q2_0 nor PQ2_0"));
  writer.set("general.quantization_version", "private");
  EXPECT_THAT([&] { open(under_42(kPQ2_0, 1280)); }, refuses("oxibonsai"));
}

TEST_F(GgufTest, AFailedSaveLeavesTheOldFileAndNothingElse) {
  const std::string before = saved();
  writer.add_tensor("broken", kF32, {1}, [](const GgufWriter::Sink&) { fail("no data"); });
  EXPECT_THAT([&] { writer.save(path); }, refuses("no data"));
  EXPECT_EQ(read_text(path), before);
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder)), 1);
  EXPECT_THAT([&] { writer.save(folder); }, refuses("not a plain file"));
}

}  // namespace
}  // namespace gallop
