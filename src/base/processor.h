#pragma once

namespace gallop {

// Whether the processor has AVX-VNNI, or on ARM the dot-product instructions.
bool has_dot_extension();

}  // namespace gallop
