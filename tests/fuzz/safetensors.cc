#include "weights/safetensors.h"

#include "targets.h"
#include "weights/byte_writer.h"

namespace gallop::fuzz {
namespace {

// An input that starts with a brace is a header alone, so that a change of its length need not spoil the file.
void run_safetensors(std::string_view input) {
  ByteWriter file;
  if (input.starts_with('{')) {
    file.list(input);
    input = file.bytes.append(64, '\0');
  }
  const Safetensors weights(write_scratch(kSafetensorsFile, input).parent_path());
  for (const auto& [name, tensor] : weights.tensors()) touch(tensor.data);
}

std::vector<std::string> safetensors_seeds() {
  const std::string header = R"({"__metadata__": {"format": "pt"},
      "a": {"dtype": "BF16", "shape": [2, 4], "data_offsets": [0, 16]},
      "b": {"dtype": "F32", "shape": [], "data_offsets": [16, 20]}})";
  ByteWriter file;
  file.list(header);
  return {header, file.bytes.append(20, '\0')};
}

}  // namespace

const Target kSafetensors = {"safetensors", run_safetensors, safetensors_seeds};

}  // namespace gallop::fuzz
