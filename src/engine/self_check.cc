#include "engine/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <ranges>
#include <set>

#include "backend/cpu/cpu_runtime.h"
#include "backend/ops.h"
#include "base/error.h"
#include "engine/clock.h"
#include "engine/measure.h"
#include "kernels/select.h"

namespace gallop {
namespace {

// Garbage is off by 1 or more. Rounding is off by a few hundredths, or by more where it changes a choice of experts.
constexpr double kMostProductError = 0.1;
constexpr double kMostLogitError = 0.6;

// Whether their distance is at most `tolerance` times the spread of `wanted`.
bool is_close(std::span<const float> found, std::span<const float> wanted, double tolerance) {
  const double mean = std::reduce(wanted.begin(), wanted.end(), 0.0) / static_cast<double>(wanted.size());
  double error = 0;
  double spread = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    error += std::pow(found[i] - wanted[i], 2);
    spread += std::pow(wanted[i] - mean, 2);
  }
  return error <= tolerance * tolerance * spread;
}

void check_product(Tensor tensor, ThreadPool& pool) {
  constexpr int kOutputs = 32;
  constexpr int kRows = 5;
  const size_t columns = tensor.columns();
  tensor.shape = {tensor.columns(), kOutputs};
  tensor.data = tensor.data.first(byte_size(tensor.type, tensor.weights()));
  std::vector<float> weights(tensor.weights()), inputs(kRows * columns), wanted;
  dequantize(tensor.type, tensor.data, weights);
  std::ranges::generate(inputs,
                        [random = std::minstd_rand()]() mutable { return static_cast<float>(random() % 255) - 127; });
  for (auto row = inputs.begin(); row != inputs.end(); row += columns) {
    for (auto output = weights.begin(); output != weights.end(); output += columns) {
      wanted.push_back(std::inner_product(row, row + columns, output, 0.0F));
    }
  }
  if (!kernels::all_finite(wanted))
    fail("the tensor {} holds values that are not finite; the file is damaged", tensor.name);

  Ops ops;
  const auto [out] = ops.project({ops.receive(static_cast<int>(columns))}, Matrix{tensor});
  const auto runtime = make_cpu_runtime(std::move(ops).finish(out), {.context = kRows}, pool);
  constexpr std::array<Token, kRows> kTokens{};
  constexpr std::array<int, kRows> kParents = {-1, 0, 1, 2, 3};
  const Logits found = runtime->verify({{Branch{.drafts = kTokens, .parents = kParents, .inputs = inputs}}});
  if (!is_close(found.values.on_host(), wanted, kMostProductError)) {
    fail("the self-check failed: the {} kernel is wrong on this processor. --device CPU uses ggml's kernels instead",
         type_info(tensor.type).name);
  }
}

// Returns the logits after the second token.
std::vector<float> logits_of_draft(Runtime& runtime, std::span<const Token> tokens) {
  const std::span row = run_chain(runtime, tokens).row(1);
  return {row.begin(), row.end()};
}

// Devices have other kernels for more than eight rows.
void check_wide_pass(Runtime& runtime, std::span<const Token> tokens) {
  const auto logits_with = [&](size_t drafts) {
    const std::vector chain(drafts, tokens.front());
    const std::vector parents(std::from_range, std::views::iota(-1, static_cast<int>(drafts) - 1));
    const LogitRow logits = runtime.verify({{Branch{0, tokens, true, chain, parents}}})[0];
    std::vector row(std::from_range, logits.all.on_host());
    if (!logits.shortlist.empty() && logits.shortlist.front().logit != std::ranges::max(row)) {
      fail("the self-check failed: the device does not find its best logit. Try another device, or --device none");
    }
    runtime.truncate(0, 0);
    return row;
  };
  if (!is_close(logits_with(kWidestMeasured - 1), logits_with(0), kMostLogitError)) {
    fail("the self-check failed: the device's wide passes give other logits. Try another device, or --device none");
  }
}

}  // namespace

void check_kernels(const Program& program, ThreadPool& pool) {
  std::set<TensorType> checked;
  const auto check = [&](const Matrix& matrix) {
    if (matrix.tensor.rows() >= 32 && checked.insert(matrix.tensor.type).second) check_product(matrix.tensor, pool);
  };
  for (const Op& op : program.ops) {
    if (const auto* project = std::get_if<Project>(&op)) std::ranges::for_each(project->matrices, check);
    if (const auto* experts = std::get_if<Experts>(&op)) {
      for (const Matrix* matrix : {&experts->weights.gate, &experts->weights.up, &experts->weights.down})
        check(*matrix);
    }
  }
}

double check_runtime(Runtime& runtime, int vocabulary, Runtime* reference) {
  const std::array<Token, 4> tokens = {791 % vocabulary, 1176 % vocabulary, 315 % vocabulary, 279 % vocabulary};
  const std::vector drafted = logits_of_draft(runtime, tokens);
  if (!kernels::all_finite(drafted))
    fail("the self-check failed: the model's logits are not finite; its file may be damaged");
  const double start = planning_ms();
  const Logits stepped = run_chain(runtime, std::span(tokens).subspan(1, 1));
  const double plain_ms = planning_ms() - start;
  if (!is_close(stepped.row(0), drafted, kMostLogitError)) {
    fail("the self-check failed: the same tokens give different logits from one pass to the next");
  }
  runtime.truncate(0, 0);
  if (reference == nullptr) return plain_ms;
  if (!is_close(drafted, logits_of_draft(*reference, std::span(tokens).first(2)), kMostLogitError)) {
    fail("the self-check failed: the device's logits are not those of the CPU. Try another device, or --device none");
  }
  check_wide_pass(runtime, tokens);
  return plain_ms;
}

}  // namespace gallop
