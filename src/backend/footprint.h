#pragma once

#include <cstddef>

#include "backend/program.h"
#include "weights/tensor_type.h"

namespace gallop {

// The bytes that a network will need, known before it is loaded.
struct Footprint {
  size_t weights = 0;  // Without the experts, or a table that is only looked up.
  size_t experts = 0;
  size_t buffers = 0;  // For the widest pass. An estimate.
  size_t token = 0;    // Of the cache, for each token.
  size_t state = 0;    // Of the recurrent layers, for a sequence or a checkpoint.
  size_t tape = 0;     // For a sequence.

  Footprint& operator+=(const Footprint& other);
};

// Without buffers.
Footprint footprint_of(const Op& op, TensorType key_type, TensorType value_type);
Footprint footprint_of(const Program& program, TensorType key_type, TensorType value_type);

}  // namespace gallop
