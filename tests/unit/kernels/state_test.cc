// Attention, the delta rule and the row kernels, against their definitions in double precision.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "base/memory.h"
#include "kernels/attention.h"
#include "kernels/delta_rule.h"
#include "kernels/elementwise.h"
#include "kernels/every_target.h"

namespace gallop::kernels {
namespace {

using enum TensorType;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;

Floats normal(size_t count, float spread = 1) {
  static std::mt19937 random(1);
  Floats values(count);
  for (float& value : values) value = std::normal_distribution<float>(0, spread)(random);
  return values;
}

double error(std::span<const float> found, const Doubles& wanted) {
  double difference = 0;
  for (size_t i = 0; i < wanted.size(); ++i) difference += std::pow(found[i] - wanted[i], 2);
  return std::sqrt(difference / std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0));
}

double dot(const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

// One cached head, with the floats that its slots stand for.
class CachedHead {
 public:
  CachedHead(int size, TensorType key_type, TensorType value_type)
      : format_(size, key_type, value_type), key_type_(key_type), memory_(format_.bytes() * kPages) {}

  void store(int slot, Floats key, Floats value) {
    format_.store(key, value, page(slot), slot % kPageSlots);
    keys_[slot] = rounded(key_type_, key);
    values_[slot] = rounded(format_.value_type(), value);
  }

  void copy(int from, int to) { format_.copy(page(from), from % kPageSlots, page(to), to % kPageSlots); }

  std::vector<Floats> attend(const std::vector<Floats>& queries, const std::vector<Sight>& sights, int slots) const {
    const int size = format_.head_size();
    const int count = static_cast<int>(queries.size());
    Activations encoded{format_.key_kernel().format, size, count};
    const Memory inputs(encoded.bytes()), scratch(sizeof(float) * segment_scratch(count, size));
    encoded.data = inputs.data();
    for (int i = 0; i < count; ++i) store_activations(queries[i], encoded, i);
    std::array<const std::byte*, kPages> pages;
    for (int i = 0; i < kPages; ++i) pages[i] = page(i * kPageSlots);
    std::vector<Softmax> softmaxes(count);
    Floats sums(size_t{1} * count * size);
    kernels::attend({format_, pages, slots, encoded, sights, scratch.data<float>()}, softmaxes.data(), sums.data());
    std::vector<Floats> results;
    for (int i = 0; i < count; ++i) {
      scale(results.emplace_back(&sums[i * size], &sums[i * size] + size), 1 / softmaxes[i].weight);
    }
    return results;
  }

  Doubles reference(const Floats& query, Sight sight) const {
    Doubles sum(query.size());
    double total = 0;
    for (int slot = sight.first; slot < sight.prefix + std::bit_width(sight.drafts); ++slot) {
      if (slot >= sight.prefix && (sight.drafts >> (slot - sight.prefix) & 1) == 0) continue;
      const double weight = std::exp(dot(query, keys_[slot]));
      total += weight;
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * values_[slot][i];
    }
    for (double& each : sum) each /= total;
    return sum;
  }

 private:
  static constexpr int kPages = kMaxSegmentSlots / kPageSlots;

  static Floats rounded(TensorType type, Floats values) {
    std::vector<std::byte> blocks(byte_size(type, std::ssize(values)));
    quantize(type, values, std::ssize(values), blocks);
    dequantize(type, blocks, values);
    return values;
  }

  std::byte* page(int slot) const { return memory_.data() + slot / kPageSlots * format_.bytes(); }

  PageFormat format_;
  TensorType key_type_;
  Memory memory_;
  std::array<Floats, kMaxSegmentSlots> keys_, values_;
};

using Attention = EveryTarget;
GALLOP_ON_EVERY_TARGET(Attention);

void check_attention(int size, TensorType key_type, TensorType value_type, int prefix, int count) {
  SCOPED_TRACE(testing::Message() << type_info(key_type).name << ", " << type_info(value_type).name << ", size " << size
                                  << ", " << prefix << " slots, " << count << " queries");
  constexpr int kDrafts = 40;
  CachedHead head(size, key_type, value_type);
  for (int slot = 0; slot < prefix + kDrafts; ++slot) head.store(slot, normal(size), normal(size));
  std::vector<Floats> queries;
  std::vector<Sight> sights;
  for (int i = 0; i < count; ++i) {
    queries.push_back(normal(size, 2 / std::sqrt(static_cast<float>(size))));
    sights.push_back({i % 3 * (prefix / 3), prefix, uint64_t{0b100101} << i});
  }
  const std::vector results = head.attend(queries, sights, prefix + kDrafts);
  const double tolerance = type_info(key_type).block_weights > 1 ? 0.03 : 1e-5;  // Queries are then rounded too.
  for (int i = 0; i < count; ++i) EXPECT_LT(error(results[i], head.reference(queries[i], sights[i])), tolerance) << i;

  // The last query alone, with its drafts where plain decoding would have them.
  int slots = prefix;
  for (const int draft : {0, 2, 5}) head.copy(prefix + count - 1 + draft, slots++);
  EXPECT_EQ(head.attend({queries.back()}, {{sights.back().first, slots, 0}}, slots)[0], results.back());
}

TEST_P(Attention, AnyShapeIsRightAndKeepsItsBitsInATree) {
  for (const int size : {16, 48, 64, 256}) {
    for (const int count : {1, 2, 3, 7, 19}) check_attention(size, kF16, kF16, count == 3 ? 500 : 13 * count, count);
  }
}

TEST_P(Attention, EveryCacheTypeIsRight) {
  for (const TensorType type : {kF32, kBF16, kF8_E4M3, kQ8_0, kQ5_1, kQ5_0, kQ4_1, kQ4_0, kIQ4_NL}) {
    check_attention(128, type, kF16, 70, 9);
    check_attention(96, kF16, type, 70, 9);
  }
}

using DeltaRule = EveryTarget;
GALLOP_ON_EVERY_TARGET(DeltaRule);

TEST_P(DeltaRule, FollowsTheRecurrence) {
  for (const int size : {16, 48, 128}) {
    const Memory state(sizeof(float) * size * size);
    std::vector<Doubles> columns(size, Doubles(size));
    for (int token = 0; token < 12; ++token) {
      const Floats key = normal(size, 1 / std::sqrt(static_cast<float>(size))), query = normal(size),
                   value = normal(size);
      Floats update(size), out(size);
      run_delta_rule({{DeltaStep{0, 0, 0.9F, key.data(), update.data(), query.data(), value.data(), 0.6F, out.data()}}},
                     size, state.data<float>(), nullptr);
      Doubles wanted;
      for (int j = 0; j < size; ++j) {
        for (double& each : columns[j]) each *= 0.9;
        const double step = 0.6 * (value[j] - dot(columns[j], key));
        for (int i = 0; i < size; ++i) columns[j][i] += key[i] * step;
        wanted.push_back(dot(columns[j], query) / std::sqrt(size));
      }
      EXPECT_LT(error(out, wanted), 1e-5) << size << ", token " << token;
    }
  }
}

using Elementwise = EveryTarget;
GALLOP_ON_EVERY_TARGET(Elementwise);

TEST_P(Elementwise, NormsAndGatesAreRightAtAnyLength) {
  for (const size_t size : {3, 16, 37, 256}) {
    const Floats x = normal(size), weight = normal(size), gate = normal(size, 30);
    Floats normed(size), by_silu(size), by_sigmoid(size);
    rms_norm(x, weight, 0.01F, normed.data());
    multiply_by_silu(x, gate.data(), by_silu.data());
    multiply_by_sigmoid(x, gate.data(), by_sigmoid.data());
    for (size_t i = 0; i < size; ++i) {
      const double sigmoid = 1 / (1 + std::exp(-double{gate[i]}));
      EXPECT_NEAR(normed[i], x[i] * weight[i] / std::sqrt(dot(x, x) / size + 0.01), 1e-5);
      EXPECT_NEAR(by_sigmoid[i], x[i] * sigmoid, 1e-6);
      EXPECT_NEAR(by_silu[i], x[i] * gate[i] * sigmoid, 1e-4);
    }
  }
}

TEST_P(Elementwise, HadamardIsItsMatrix) {
  for (const unsigned block : {1, 2, 8, 32, 1024}) {
    Floats x = normal(size_t{3} * block);
    Doubles wanted(x.size());
    for (unsigned i = 0; i < x.size(); ++i) {
      for (unsigned j = 0; j < block; ++j) {
        wanted[i] += (std::popcount(i & j) % 2 == 0 ? 1 : -1) * x[i - i % block + j] / std::sqrt(block);
      }
    }
    hadamard(x, static_cast<int>(block));
    EXPECT_LT(error(x, wanted), 1e-6) << block;
  }
}

}  // namespace
}  // namespace gallop::kernels
