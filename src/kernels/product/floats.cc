// F32, F16, BF16 and F8_E4M3 weights, multiplied in single precision.
#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/floats.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

template <int kBytes>
struct FloatType {
  static constexpr ActivationFormat kFormat = ActivationFormat::kFloat;
  static constexpr int kBlockWeights = 1, kBlockBytes = kBytes, kTailBytes = 0;
  // Six rows use all of AVX2's registers. Four would only just cover the latency of a multiply-add.
  static constexpr int kRows = HWY_TARGET == HWY_AVX2 ? 6 : kRowsAtOnce;
  static constexpr Unpacking kUnpacking = Unpacking::kCheap;
  static constexpr bool kFitsSpareRow = false;
  static constexpr bool kScaleFirst = true;
};

struct F32 : FloatType<4> {
  static HWY_INLINE VF32 weights(Block column) { return hn::BitCast(kF32, column.word(0)); }
};

struct F16 : FloatType<2> {
  static HWY_INLINE VF32 weights(Block column) { return column.scale_after(0); }
};

struct BF16 : FloatType<2> {
  static HWY_INLINE VF32 weights(Block column) {
    const hn::Rebind<hwy::bfloat16_t, decltype(kF32)> narrow;
    const auto* values = reinterpret_cast<const hwy::bfloat16_t*>(column.start);
    return hn::PromoteTo(kF32, hn::Load(narrow, values + column.side * kLanes));
  }
};

// Its bits, spread over an f16, stand for 1/256 of its value.
struct F8 : FloatType<1> {
  static HWY_INLINE VF32 weights(Block column) {
    const hn::Rebind<int8_t, decltype(kF32)> bytes;
    const hn::Rebind<int16_t, decltype(kF32)> halves;
    const auto* values = reinterpret_cast<const int8_t*>(column.start);
    const auto bits = hn::ShiftLeft<7>(hn::PromoteTo(halves, hn::LoadU(bytes, values + column.side * kLanes)));
    const VF32 small = hn::PromoteTo(kF32, hn::BitCast(kF16, hn::AndNot(hn::Set(halves, 0x4000), bits)));
    return hn::Mul(small, hn::Set(kF32, 256));
  }
};

template <class Type>
class FloatProduct {
 public:
  using Span = FloatSpan;

  FloatProduct(const std::byte* weights, int columns) : weights_(weights), columns_(columns) {}

  template <int kRows, Source>
  HWY_NOINLINE void add_to(const Span* x, float* sums, Prefetcher& shared_prefetcher) const {
    Prefetcher prefetcher = shared_prefetcher;
    VF32 totals[2 * kRows];
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * kRows; ++i) totals[i] = hn::Load(kF32, sums + i * kLanes);
    const auto add_column = [&](ptrdiff_t column) HWY_ATTR {
      const std::byte* start = weights_ + column * kColumnBytes;
      const VF32 weights[2] = {Type::weights({start, 0}), Type::weights({start, 1})};
      HWY_UNROLL(16)
      for (int i = 0; i < 2 * kRows; ++i) {
        totals[i] = hn::MulAdd(weights[i % 2], hn::Set(kF32, x[i / 2].values[column]), totals[i]);
      }
    };
    ptrdiff_t column = 0;
    for (; column + 4 <= columns_; column += 4) {
      prefetcher.advance(4 * kColumnBytes, 0, 1);
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) add_column(column + i);
    }
    HWY_UNROLL(1)
    for (; column < columns_; ++column) add_column(column);
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * kRows; ++i) hn::Store(totals[i], kF32, sums + i * kLanes);
    shared_prefetcher = prefetcher;
  }

 private:
  static constexpr int kColumnBytes = kTileRows * Type::kBlockBytes;

  const std::byte* weights_;
  int columns_;
};

}  // namespace

std::optional<TileKernel> find_float_kernel(TensorType type) {
  if (type == TensorType::kF32) return kernel_of<F32, FloatProduct<F32>>();
  if (type == TensorType::kF16) return kernel_of<F16, FloatProduct<F16>>();
  if (type == TensorType::kBF16) return kernel_of<BF16, FloatProduct<BF16>>();
  if (type == TensorType::kF8_E4M3) return kernel_of<F8, FloatProduct<F8>>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(find_float_kernel);

std::optional<TileKernel> find_float_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_float_kernel)(type); }

}  // namespace gallop::kernels
#endif
