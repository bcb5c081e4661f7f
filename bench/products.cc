// Times the tile product of each weight type on one thread, on weights that come from memory, and its packing.
// Choose with, for example, --benchmark_filter='Q4_K/(1|8)$'.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "base/memory.h"
#include "kernels/tile.h"

namespace gallop::kernels {
namespace {

constexpr int kColumns = 2560;
constexpr size_t kMatrixBytes = size_t{512} << 20;
constexpr uint32_t kTypeIds = 256;
constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;

std::vector<float> random_values(int count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  return values;
}

// Copies of one tile, far more than the caches hold. It is refilled only when the type changes.
const std::byte* matrix_of(TensorType type, const TileKernel& kernel) {
  static const Memory matrix(kMatrixBytes);
  static std::optional<TensorType> held;
  if (std::exchange(held, type) == type) return matrix.data();
  std::vector<std::byte> rows(kernel.tile_bytes(kColumns));
  quantize(type, random_values(kernel.rows * kColumns), kColumns, rows);
  kernel.pack(rows.data(), kColumns, matrix.data(), 0, kernel.rows);
  for (size_t at = rows.size(); at + rows.size() <= kMatrixBytes; at += rows.size()) {
    std::memcpy(matrix.data() + at, matrix.data(), rows.size());
  }
  return matrix.data();
}

void time_product(benchmark::State& state, TensorType type, const TileKernel& kernel) {
  const std::byte* matrix = matrix_of(type, kernel);
  Activations x{kernel.format, kColumns, static_cast<int>(state.range(0)), nullptr};
  const Memory inputs(x.bytes());
  x.data = inputs.data();
  const std::vector<float> values = random_values(kColumns);
  for (int row = 0; row < x.rows; ++row) store_activations(values, x, row);
  const Memory sums(sizeof(float) * x.rows * kernel.rows);

  // Carries on from the last run, whose tiles may still be cached.
  static size_t tiles_done = 0;
  const size_t tile_bytes = kernel.tile_bytes(kColumns);
  for (auto _ : state) {
    const std::byte* tile = matrix + tiles_done++ % (kMatrixBytes / tile_bytes) * tile_bytes;
    kernel.multiply(tile, x, sums.data<float>(), tile + kernel.lead_bytes());
  }
  state.counters["GB"] = {1e-9 * tile_bytes, kRate};
  state.counters["GMAC"] = {1e-9 * kColumns * kernel.rows * x.rows, kRate};
}

void time_packing(benchmark::State& state, TensorType type, const TileKernel& kernel) {
  const size_t tile_bytes = kernel.tile_bytes(kColumns);
  const Memory rows(tile_bytes);
  const Memory tile(tile_bytes);
  quantize(type, random_values(kernel.rows * kColumns), kColumns, {rows.data(), tile_bytes});
  for (auto _ : state) kernel.pack(rows.data(), kColumns, tile.data(), 0, kernel.rows);
  state.counters["GB"] = {1e-9 * tile_bytes, kRate};
}

void register_products() {
  benchmark::AddCustomContext("instruction_set", instruction_set());
  for (uint32_t id = 0; id < kTypeIds; ++id) {
    const std::optional<TensorType> type = tensor_type_from_id(id);
    const std::optional<TileKernel> kernel = type.and_then(find_tile_kernel);
    if (!kernel) continue;
    const std::string name(type_info(*type).name);
    benchmark::RegisterBenchmark(name + "/pack", time_packing, *type, *kernel);
    benchmark::RegisterBenchmark(name, time_product, *type, *kernel)->ArgsProduct({{1, 2, 4, 8, 16, 128}});
  }
}

}  // namespace
}  // namespace gallop::kernels

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  gallop::kernels::register_products();
  benchmark::RunSpecifiedBenchmarks();
}
