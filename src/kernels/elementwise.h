#pragma once

#include <cstddef>
#include <span>

// Work on one row. An output may be the same memory as an input.
namespace gallop::kernels {

// For each run of `weight.size()` values: weight * x / sqrt(mean(x^2) + epsilon).
void rms_norm(std::span<const float> x, std::span<const float> weight, float epsilon, float* out);

// x / sqrt(sum(x^2) + epsilon).
void l2_norm(std::span<float> x, float epsilon);

void scale(std::span<float> x, float factor);
void multiply_by_silu(std::span<const float> x, const float* gate, float* out);
void multiply_by_sigmoid(std::span<const float> x, const float* gate, float* out);

// total = keep * total + weight * x.
void blend(std::span<float> total, float keep, const float* x, float weight);

// The orthonormal Walsh-Hadamard transform of each run of `block` values, a power of two. It is its own inverse.
void hadamard(std::span<float> x, int block);

// Turns pair j of `head` by the angle with cosines[j] and sines[j]. See Rope in backend/program.h for the pairs.
void rotate_pairs(float* head, std::span<const float> cosines, const float* sines, bool adjacent);

// out[i] = silu(the sum over t of weights[t * out.size() + i] * inputs[t][i]).
void convolve(std::span<const float* const> inputs, const float* weights, std::span<float> out);

// The sums that the product of a tile wrote, and where they go: out = scale * sums + bias + residual.
struct TileSums {
  const float* sums;
  int rows, columns;
  float scale;
  const float* bias;      // May be null.
  const float* residual;  // May be null.
  size_t residual_stride;
  float* out;
  size_t out_stride;
};

void finish_sums(const TileSums& tile);

}  // namespace gallop::kernels
