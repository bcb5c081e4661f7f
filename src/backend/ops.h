#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "backend/program.h"

namespace gallop {

// What model code is written over. It records a Program, and throws an Error where shapes do not fit together.
// program.h has the mathematics of each op.
class Ops {
 public:
  static Input rms_norm(Value x, Norm norm) { return {.value = x, .norm = std::move(norm)}; }
  static Input gated_rms_norm(Value x, Value gate, Norm norm) { return {x, std::move(norm), gate}; }

  Value embed(Matrix table);
  Value receive(int width);
  Value join(std::vector<Input> parts);

  template <class... Matrices>
  std::array<Value, sizeof...(Matrices)> project(Input input, Matrices&&... matrices) {
    std::array<Value, sizeof...(Matrices)> out;
    const std::vector<Value> values = record_project(std::move(input), {std::forward<Matrices>(matrices)...}, {});
    std::copy_n(values.begin(), out.size(), out.begin());
    return out;
  }

  Value project_add(Input input, Matrix matrix, Value residual);
  // silu(gate input) * (up input).
  Input swiglu(Input input, Matrix gate, Matrix up);
  Input attention(Value query, Value key, Value value, AttentionParams params);
  Value delta_net(Value mixed, Value alpha, Value beta, DeltaNetParams params);
  Value experts_add(Input input, ExpertWeights weights, Value residual);

  void remember(Value key, Value value, AttentionParams params);
  Value chain_convolution(ChainConvolution op);  // Fills in `out`.

  // Notes that `x` is what a layer gives, for drafters to tap, and returns it.
  Value end_layer(Value x) { return program_.layer_outputs.emplace_back(x); }
  // The ops so far read the context, and the rest will draft. See Program::reading_ops.
  void end_reading() { program_.reading_ops = static_cast<int>(program_.ops.size()); }
  Program finish(Value logits) &&;

 private:
  Value new_value(int width) { return {program_.values++, width}; }
  std::vector<Value> record_project(Input input, std::vector<Matrix> matrices, std::optional<Value> residual);

  Program program_;
};

}  // namespace gallop
