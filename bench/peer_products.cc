// The counterpart of products.cc for a peer's ggml: prints GMAC/s at 1, 8 and 128 rows, on one thread, for each type
// named. docs/performance.md has the command that builds it; ik_llama.cpp needs -DIK.
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

#include "ggml.h"
#ifndef IK
#include "ggml-cpu.h"
#endif

namespace {

constexpr int kColumns = 2560;
constexpr int kDistinctRows = 32;  // A whole number of the peer's own tiles, which are then repeated.
constexpr size_t kMemory = size_t{1} << 30;

void fill(ggml_tensor* matrix, const std::vector<float>& values) {
  const std::vector<float> importance(kColumns, 1);
#ifdef IK
  ggml_quantize_chunk(matrix->type, values.data(), matrix->data, 0, kDistinctRows, kColumns, importance.data(),
                      nullptr);
#else
  ggml_quantize_chunk(matrix->type, values.data(), matrix->data, 0, kDistinctRows, kColumns, importance.data());
#endif
  auto* bytes = static_cast<char*>(matrix->data);
  const size_t size = kDistinctRows * matrix->nb[1];
  for (size_t at = size; at < ggml_nbytes(matrix); at += size) std::memcpy(bytes + at, bytes, size);
}

double best_speed(ggml_context* context, ggml_tensor* matrix, int rows, const std::vector<float>& values) {
  const int64_t outputs = matrix->ne[1] / (rows < 128 ? 1 : 32);
  ggml_tensor* x = ggml_new_tensor_2d(context, GGML_TYPE_F32, kColumns, rows);
  for (int row = 0; row < rows; ++row)
    std::copy_n(values.data(), kColumns, static_cast<float*>(x->data) + row * kColumns);
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_build_forward_expand(
      graph, ggml_mul_mat(context, ggml_view_2d(context, matrix, kColumns, outputs, matrix->nb[1], 0), x));
  double best = 0;
  for (int repeat = 0; repeat < 3; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    ggml_graph_compute_with_ctx(context, graph, 1);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(outputs * kColumns * rows) / time.count());
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  void* memory = std::aligned_alloc(2 << 20, kMemory);
  madvise(memory, kMemory, MADV_HUGEPAGE);
  std::mt19937 random(1);
  std::vector<float> values(size_t{kDistinctRows} * kColumns);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  const std::vector<std::string_view> names(argv + 1, argv + argc);
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const auto type = static_cast<ggml_type>(id);
    if (ggml_type_name(type) == nullptr || std::ranges::count(names, ggml_type_name(type)) == 0) continue;
    ggml_context* context = ggml_init({kMemory, memory, false});
    ggml_tensor* matrix = ggml_new_tensor_2d(context, type, kColumns, 65536);
    fill(matrix, values);
    std::printf("%s", ggml_type_name(type));
    for (const int rows : {1, 8, 128}) std::printf(" %.1f", best_speed(context, matrix, rows, values));
    std::puts("");
    ggml_free(context);
  }
}
