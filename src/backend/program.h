#pragma once

#include <array>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "weights/gguf.h"

// A model as a list of coarse ops. Each op states its mathematics for one row, that is, for one token.
// rms(x, w) is w * x / sqrt(mean(x^2) + epsilon), and silu(x) is x * sigmoid(x).
namespace gallop {

// A handle to `width` floats for each row of a pass. One op writes it, and later ones read it.
struct Value {
  int id = -1;
  int width = 0;
};

// The Hadamard fold: the matrix was trained to read H(signs * x), where H is the orthonormal Walsh-Hadamard transform
// of each run of `block` values. As an embedding, its row z stands for signs * H(z).
struct Fold {
  int block = 0;
  std::vector<float> signs;
  std::vector<int> order;  // If not empty, x[i] is first replaced by x[order[i]].
};

// y = scale * (tensor x) + bias. The tensor's bytes stay in the model's file, which must outlive every runtime.
struct Matrix {
  Tensor tensor;                     // {inputs, outputs}, or {inputs, outputs, experts}.
  std::vector<float> bias;           // Empty, or one for each output.
  std::vector<float> scales;         // Empty, or one for each expert; a plain matrix is one expert.
  std::shared_ptr<const Fold> fold;  // Matrices with the same transform share the pointer.

  int inputs() const { return static_cast<int>(tensor.shape[0]); }
  int outputs() const { return static_cast<int>(tensor.shape[1]); }
  int experts() const { return static_cast<int>(tensor.rows() / outputs()); }
};

// rms() of each run of `weight.size()` values: the whole row, or each head.
struct Norm {
  std::vector<float> weight;
  float epsilon = 0;
};

// What a product reads: norm(value) * silu(gate), either part being optional. It is never stored.
struct Input {
  Value value;
  std::optional<Norm> norm;
  std::optional<Value> gate;
};

struct Embed {
  Matrix table;
  Value out;
};

// The floats that the caller gives with each row.
struct Receive {
  Value out;
};

// The parts, one after another.
struct Join {
  std::vector<Input> parts;
  Value out;
};

// out[i] = matrices[i] input. With a residual there is one matrix, and out[0] = residual + matrices[0] input.
struct Project {
  Input input;
  std::vector<Matrix> matrices;
  std::optional<Value> residual;
  std::vector<Value> out;
};

// A token's time, row and column. Only in an image do the three differ.
using Position = std::array<int, 3>;

// Turns pair j of a head by position[axis(j)] * frequencies[j], and scales it by `magnitude`. Later values are left
// alone.
struct Rope {
  std::vector<float> frequencies;
  float magnitude = 1;
  bool adjacent_pairs = false;    // (2j, 2j + 1) instead of (j, j + frequencies.size()).
  std::array<int, 3> sections{};  // How many pairs follow each axis. All are 0 in a model that reads only text.
  bool interleaved = false;       // The axes take turns, instead of a run of pairs each.

  int axis(int pair) const;
};

struct AttentionParams {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;  // Each head of `query` is followed by a gate, whose sigmoid multiplies that head's result.
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
  std::shared_ptr<const Rope> rope;  // Applied after the norms.
  int window = 0;                    // If not 0, only keys that are fewer positions away are seen.
  bool drafts_see_all = false;       // A chain of drafts is then one block, whose rows see the later ones too.
};

// Causal softmax attention with scale 1 / sqrt(head_size). Head i reads the cache of head i / (heads / kv_heads).
struct Attention {
  AttentionParams params;
  Value query, key, value, out;
};

// Only fills a cache: the n-th Remember of a program fills that of its n-th Attention, which has the same params.
struct Remember {
  AttentionParams params;
  Value key, value;
};

// A convolution along a chain of drafts, whose weights vary from row to row. With the rows before the chain as zeros:
//   out[c] = residual[c] + the sum over t < taps of (base[t][c] + shifts[first_shift + t * groups + c / group_size])
//            * (input[c], t rows earlier)
struct ChainConvolution {
  std::vector<float> base;
  int group_size = 0;
  int first_shift = 0;
  Value input, shifts;
  std::optional<Value> residual;
  Value out;

  int taps() const { return static_cast<int>(base.size()) / input.width; }
  int groups() const { return input.width / group_size; }
};

struct DeltaNetParams {
  int key_heads = 0;
  int value_heads = 0;
  int head_size = 0;
  int taps = 0;
  std::vector<float> convolution;  // `taps` weights for each channel of `mixed`; the last is for the current token.
  std::vector<float> decay;        // One for each value head, negative.
  std::vector<float> alpha_bias;   // One for each value head.
  float epsilon = 0;
};

// Gated DeltaNet. [q | k | v] = silu(causal convolution of mixed), and each head of q and k is divided by
// sqrt(sum(x^2) + epsilon). Value head i keeps a matrix S, and uses q and k of head i mod key_heads:
//   S *= exp(decay * softplus(alpha + alpha_bias));  u = sigmoid(beta) * (v - S'k);  S += k u';
//   out = S'q / sqrt(head_size)
struct DeltaNet {
  DeltaNetParams params;
  Value mixed, alpha, beta, out;
};

struct SharedExpert {
  Matrix router;  // One output, whose sigmoid weighs this expert.
  Matrix gate, up, down;
};

struct ExpertWeights {
  Matrix router;
  Matrix gate, up, down;
  // Gate and up are then the same tensor, in which the first half of each expert's outputs is the gate.
  bool joined_gate_up = false;
  int used = 0;
  std::optional<SharedExpert> shared;
};

// out = residual + the sum of p[e] * down[e] (silu(gate[e] input) * up[e] input) over the `used` experts that the
// router scores highest, p being the softmax of those scores, + the shared expert.
struct Experts {
  Input input;
  ExpertWeights weights;
  Value residual, out;
};

using Op = std::variant<Embed, Receive, Join, Project, Attention, Remember, ChainConvolution, DeltaNet, Experts>;

struct Program {
  std::vector<Op> ops;
  int values = 0;
  Value logits;                      // In a drafter, what its Head reads.
  std::optional<Value> features;     // What drafters read, of every row. A Join writes it.
  std::vector<Value> layer_outputs;  // The residual stream as it leaves each layer.
  // If not 0, a pass has either certain tokens, and runs only this many leading ops, or drafts, and runs the others.
  int reading_ops = 0;
};

// The last step to logits, which a drafter takes apart from its program.
struct Head {
  std::optional<Norm> norm;
  Matrix matrix;
  std::vector<int32_t> tokens;  // The token of each output, if that is not its index.
};

// A part of Program::features.
struct FeatureRange {
  int first = 0, width = 0;
};

// The values that an op reads and writes.
struct Operands {
  std::vector<Value> read, written;
};

Operands operands_of(const Op& op);
// Those that it multiplies by, each tensor once.
std::vector<const Matrix*> matrices_of(const Op& op);

bool has_state(const Op& op);

// For each op, how many layers end before it.
std::vector<int> layers_of_ops(const Program& program);
// The Attention whose cache a Remember fills.
size_t attention_of(const Program& program, size_t remember);

// The op from which on a row matters only if it has logits.
int start_of_tail(const Program& program, bool with_features);

// How many tokens the program's first Embed can read.
int embedded_tokens(const Program& program);

// Removes the program's last op, which must be the product that gives its logits.
Head detach_head(Program& program);

// Adds `parts` to the program's features, and says where they will be.
FeatureRange tap(Program& program, const std::vector<Input>& parts);

}  // namespace gallop
