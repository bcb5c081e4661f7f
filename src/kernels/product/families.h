#pragma once

#include <optional>

#include "kernels/tile.h"

// Weight types in families of one file each, so that they compile side by side.
namespace gallop::kernels {

std::optional<TileKernel> find_float_kernel(TensorType type);
std::optional<TileKernel> find_block_kernel(TensorType type);
std::optional<TileKernel> find_k_kernel(TensorType type);
std::optional<TileKernel> find_ternary_kernel(TensorType type);
std::optional<TileKernel> find_grid_kernel(TensorType type);

// Highway has no target for AVX2 with AVX-VNNI, nor for NEON with dot products alone. So the build compiles the integer
// families once more, into this namespace and with GALLOP_DOT_EXTENSION defined.
namespace N_DOT {

std::optional<TileKernel> find_block_kernel(TensorType type);
std::optional<TileKernel> find_k_kernel(TensorType type);
std::optional<TileKernel> find_ternary_kernel(TensorType type);
std::optional<TileKernel> find_grid_kernel(TensorType type);

}  // namespace N_DOT
}  // namespace gallop::kernels
