#include "kernels/elementwise.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// A vector's worth of a row. The last may be short, and then goes through the same arithmetic, padded with zeros.
template <bool kWhole>
struct Stretch {
  size_t first, count;

  HWY_INLINE VF32 load(const float* row) const {
    return kWhole ? hn::LoadU(kF32, row + first) : hn::LoadN(kF32, row + first, count);
  }
  HWY_INLINE void store(VF32 values, float* row) const {
    kWhole ? hn::StoreU(values, kF32, row + first) : hn::StoreN(values, kF32, row + first, count);
  }
};

template <class Body>
HWY_INLINE void for_each_stretch(size_t size, const Body& body) {
  size_t first = 0;
  for (; first + kLanes <= size; first += kLanes) body(Stretch<true>{first, kLanes});
  if (first < size) body(Stretch<false>{first, size - first});
}

float sum_of_squares(std::span<const float> x) {
  VF32 sum = hn::Zero(kF32);
  for_each_stretch(x.size(), [&](auto at) HWY_ATTR { sum = hn::MulAdd(at.load(x.data()), at.load(x.data()), sum); });
  return hn::ReduceSum(kF32, sum);
}

}  // namespace

void rms_norm(std::span<const float> x, std::span<const float> weight, float epsilon, float* out) {
  for (size_t first = 0; first < x.size(); first += weight.size()) {
    const std::span run = x.subspan(first, weight.size());
    const VF32 factor = hn::Set(kF32, 1 / std::sqrt(sum_of_squares(run) / run.size() + epsilon));
    for_each_stretch(run.size(), [&](auto at) HWY_ATTR {
      at.store(hn::Mul(hn::Mul(at.load(run.data()), factor), at.load(weight.data())), out + first);
    });
  }
}

void scale(std::span<float> x, float factor) {
  for_each_stretch(x.size(),
                   [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(x.data()), hn::Set(kF32, factor)), x.data()); });
}

void l2_norm(std::span<float> x, float epsilon) { scale(x, 1 / std::sqrt(sum_of_squares(x) + epsilon)); }

void multiply_by_silu(std::span<const float> x, const float* gate, float* out) {
  for_each_stretch(x.size(), [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(x.data()), silu(at.load(gate))), out); });
}

void multiply_by_sigmoid(std::span<const float> x, const float* gate, float* out) {
  for_each_stretch(x.size(),
                   [&](auto at) HWY_ATTR { at.store(over_one_plus_exp_minus(at.load(x.data()), at.load(gate)), out); });
}

void blend(std::span<float> total, float keep, const float* x, float weight) {
  for_each_stretch(total.size(), [&](auto at) HWY_ATTR {
    const VF32 kept = hn::Mul(at.load(total.data()), hn::Set(kF32, keep));
    at.store(hn::MulAdd(at.load(x), hn::Set(kF32, weight), kept), total.data());
  });
}

void hadamard(std::span<float> x, int block) {
  const VF32 factor = hn::Set(kF32, 1 / std::sqrt(static_cast<float>(block)));
  for_each_stretch(x.size(), [&](auto at) HWY_ATTR {
    VF32 values = hn::Mul(at.load(x.data()), factor);
    HWY_UNROLL(4)
    for (int stride = 1; stride < kLanes; stride *= 2) {
      if (stride >= block) break;
      const VI32 lanes = hn::Iota(kI32, 0);
      const auto partners = hn::IndicesFromVec(kF32, hn::Xor(lanes, hn::Set(kI32, stride)));
      const auto second = hn::RebindMask(kF32, hn::TestBit(lanes, hn::Set(kI32, stride)));
      values = hn::Add(hn::TableLookupLanes(values, partners), hn::IfThenElse(second, hn::Neg(values), values));
    }
    at.store(values, x.data());
  });
  for (int stride = kLanes; stride < block; stride *= 2) {
    for (float* run = x.data(); run != x.data() + x.size(); run += 2 * stride) {
      for (int i = 0; i < stride; i += kLanes) {
        const VF32 first = hn::LoadU(kF32, run + i);
        const VF32 second = hn::LoadU(kF32, run + stride + i);
        hn::StoreU(hn::Add(first, second), kF32, run + i);
        hn::StoreU(hn::Sub(first, second), kF32, run + stride + i);
      }
    }
  }
}

void rotate_pairs(float* head, std::span<const float> cosines, const float* sines, bool adjacent) {
  const auto turn = [&](size_t pair, float& first, float& second) HWY_ATTR {
    const float turned = first * cosines[pair] - second * sines[pair];
    second = first * sines[pair] + second * cosines[pair];
    first = turned;
  };
  const size_t pairs = cosines.size();
  if (adjacent) {
    for (size_t j = 0; j < pairs; ++j) turn(j, head[2 * j], head[2 * j + 1]);
  } else {
    for (size_t j = 0; j < pairs; ++j) turn(j, head[j], head[pairs + j]);
  }
}

void convolve(std::span<const float* const> inputs, const float* weights, std::span<float> out) {
  for_each_stretch(out.size(), [&](auto at) HWY_ATTR {
    VF32 sum = hn::Zero(kF32);
    for (size_t tap = 0; tap < inputs.size(); ++tap) {
      sum = hn::MulAdd(at.load(weights + tap * out.size()), at.load(inputs[tap]), sum);
    }
    at.store(silu(sum), out.data());
  });
}

void finish_sums(const TileSums& tile) {
  for_each_stretch(tile.columns, [tile](auto at) HWY_ATTR {
    const VF32 bias = tile.bias != nullptr ? at.load(tile.bias) : hn::Zero(kF32);
    for (int row = 0; row < tile.rows; ++row) {
      VF32 value = hn::MulAdd(at.load(tile.sums + row * kTileRows), hn::Set(kF32, tile.scale), bias);
      if (tile.residual != nullptr) value = hn::Add(value, at.load(tile.residual + row * tile.residual_stride));
      at.store(value, tile.out + row * tile.out_stride);
    }
  });
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(rms_norm);
HWY_EXPORT(l2_norm);
HWY_EXPORT(scale);
HWY_EXPORT(multiply_by_silu);
HWY_EXPORT(multiply_by_sigmoid);
HWY_EXPORT(blend);
HWY_EXPORT(hadamard);
HWY_EXPORT(rotate_pairs);
HWY_EXPORT(convolve);
HWY_EXPORT(finish_sums);

void rms_norm(std::span<const float> x, std::span<const float> weight, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(rms_norm)(x, weight, epsilon, out);
}

void l2_norm(std::span<float> x, float epsilon) { HWY_DYNAMIC_DISPATCH(l2_norm)(x, epsilon); }

void scale(std::span<float> x, float factor) { HWY_DYNAMIC_DISPATCH(scale)(x, factor); }

void multiply_by_silu(std::span<const float> x, const float* gate, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply_by_silu)(x, gate, out);
}

void multiply_by_sigmoid(std::span<const float> x, const float* gate, float* out) {
  HWY_DYNAMIC_DISPATCH(multiply_by_sigmoid)(x, gate, out);
}

void blend(std::span<float> total, float keep, const float* x, float weight) {
  HWY_DYNAMIC_DISPATCH(blend)(total, keep, x, weight);
}

void hadamard(std::span<float> x, int block) { HWY_DYNAMIC_DISPATCH(hadamard)(x, block); }

void rotate_pairs(float* head, std::span<const float> cosines, const float* sines, bool adjacent) {
  HWY_DYNAMIC_DISPATCH(rotate_pairs)(head, cosines, sines, adjacent);
}

void convolve(std::span<const float* const> inputs, const float* weights, std::span<float> out) {
  HWY_DYNAMIC_DISPATCH(convolve)(inputs, weights, out);
}

void finish_sums(const TileSums& tile) { HWY_DYNAMIC_DISPATCH(finish_sums)(tile); }

}  // namespace gallop::kernels
#endif
