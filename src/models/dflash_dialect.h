#pragma once

#include <string_view>

#include "models/model.h"

namespace gallop {

// How one family of converters names the parts of a DFlash, DFlash2 or DSpark drafter. The defaults are llama.cpp's.
// Tensors are stems, unless they end in "_name".
struct DflashDialect {
  std::string_view architecture;
  std::string_view key_prefix;  // After the architecture's, for the keys that only drafters have.
  std::string_view taps_key = "target_layers";
  int tap_shift = 0;  // Turns a stored tap into the layer that it enters.
  bool states_causality = true;

  std::string_view blend = "fc";
  std::string_view blend_norm = "enc.output_norm";
  std::string_view feed_forward_norm = "ffn_norm";

  std::string_view selector_key_prefix;  // After `key_prefix`.
  std::string_view convolution = "_conv_";
  std::string_view selector = "selector_hidden";
  std::string_view predecessors_name = "selector_predecessor.weight";
  std::string_view successors_name = "selector_successor.weight";

  std::string_view markov_states = "markov_w1";
  std::string_view markov_bias = "markov_w2";
  std::string_view confidence = "conf_proj";
  std::string_view noise_level = "log_snr_fc";

  DrafterKind kind_of(const Gguf& file) const;
};

// Null if the file is not of this family.
const DflashDialect* find_dflash_dialect(const Gguf& file);

// Throws an Error that names the key, if the file is of a variant that we lack.
void refuse_dflash_variants(const Gguf& file, const DflashDialect& dialect);

}  // namespace gallop
