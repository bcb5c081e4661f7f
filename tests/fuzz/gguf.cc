// A GGUF file's header, and the vocabulary in it.
#include "weights/gguf.h"

#include "targets.h"
#include "tokenizer/tokenizer.h"
#include "weights/gguf_writer.h"

namespace gallop::fuzz {
namespace {

void read_as_own_kind(const Gguf& file, std::string_view key, const GgufValue& value) {
  if (value.kind == GgufKind::kString) {
    value.is_array ? void(file.get<std::vector<std::string_view>>(key)) : void(file.get<std::string_view>(key));
  } else if (value.kind == GgufKind::kF32 || value.kind == GgufKind::kF64) {
    value.is_array ? void(file.get<std::vector<float>>(key)) : void(file.get<double>(key));
  } else if (value.is_array) {
    file.get<std::vector<int32_t>>(key);
  } else {
    value.kind == GgufKind::kBool ? void(file.get<bool>(key)) : void(file.get<int64_t>(key));
  }
}

void run_gguf(std::string_view input) {
  const Gguf file(write_scratch("input.gguf", input));
  for (const Tensor& tensor : file.tensors()) touch(tensor.data);
  for (const auto& [key, value] : file.metadata()) read_as_own_kind(file, key, value);
  const Tokenizer tokenizer(file);
  tokenizer.decode(tokenizer.encode("ab <s>ba é\xFF", {.add_special = true}));
}

std::vector<std::string> gguf_seeds() {
  GgufWriter writer;
  writer.set("general.alignment", 32u);
  writer.set("tokenizer.ggml.pre", "qwen2");
  writer.set("tokenizer.ggml.tokens", std::vector<std::string>{"<s>", "a", "b", "ab", "<0xFF>"});
  writer.set("tokenizer.ggml.token_type", std::vector{3, 1, 1, 1, 6});
  writer.set("tokenizer.ggml.scores", std::vector<float>(5));
  writer.set("tokenizer.ggml.merges", std::vector<std::string>{"a b"});
  writer.set("tokenizer.ggml.eos_token_id", 0u);
  writer.set("tokenizer.ggml.add_bos_token", true);
  writer.add_tensor("matrix", TensorType::kQ8_0, {32, 2}, std::vector<float>(64));
  writer.add_tensor("bias", TensorType::kF32, {2}, std::vector<float>(2));
  std::vector<std::string> seeds;
  for (const char* model : {"gpt2", "llama"}) {
    const std::filesystem::path path = write_scratch("seed.gguf", "");
    writer.set("tokenizer.ggml.model", model);
    writer.save(path);
    seeds.push_back(read_file(path));
  }
  return seeds;
}

}  // namespace

const Target kGguf = {"gguf", run_gguf, gguf_seeds};

}  // namespace gallop::fuzz
