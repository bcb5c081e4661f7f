#include "weights/safetensors.h"

#include <set>
#include <utility>

#include "base/error.h"
#include "weights/blame.h"
#include "weights/byte_reader.h"
#include "weights/json_node.h"
#include "weights/names.h"

namespace gallop {
namespace {

TensorType type_of(const JsonNode& dtype) {
  const auto name = dtype.get<std::string>();
  if (name != "F32" && name != "F16" && name != "BF16") {
    dtype.refuse(std::format("is {}, but only F32, F16 and BF16 weights can be converted", name));
  }
  return *tensor_type_from_name(name);
}

Tensor read_tensor(const std::string& name, const JsonNode& entry, std::span<const std::byte> data) {
  Tensor tensor{.name = name, .type = type_of(entry["dtype"])};
  const auto axes = entry["shape"].items();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) tensor.shape.push_back(axis->get<int64_t>());
  if (axes.empty()) tensor.shape.push_back(1);
  tensor.check_shape();

  const auto offsets = entry["data_offsets"].items();
  if (offsets.size() != 2) entry["data_offsets"].refuse("should be two numbers");
  const uint64_t begin = offsets[0].get<int64_t>();
  const uint64_t end = offsets[1].get<int64_t>();
  if (begin > end || end - begin != byte_size(tensor.type, tensor.weights())) {
    fail("the offsets of tensor {} do not match its shape {}", name, format_shape(tensor.shape));
  }
  if (end > data.size()) fail("the file is truncated: it ends before tensor {} does", name);
  tensor.data = data.subspan(begin, end - begin);
  return tensor;
}

}  // namespace

std::vector<std::string> safetensors_files(const std::filesystem::path& folder) {
  const JsonNode index = JsonNode::load_if_present(folder / kSafetensorsIndex);
  if (!index) return {std::string(kSafetensorsFile)};
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : index["weight_map"].members()) {
    if (!is_contained_path(shard.get<std::string>())) shard.refuse("names a file outside the folder");
    shards.insert(shard.get<std::string>());
  }
  if (shards.empty()) index["weight_map"].refuse("is missing");
  return {shards.begin(), shards.end()};
}

Safetensors::Safetensors(const std::filesystem::path& folder) {
  for (const std::string& name : safetensors_files(folder)) add_file(folder / name);
}

void Safetensors::add_file(const std::filesystem::path& path) {
  const auto bytes = files_.emplace_back(path).bytes();
  blaming(path, [&] {
    refuse_lfs_pointer(bytes);
    ByteReader reader(bytes);
    const JsonNode header = JsonNode::parse(reader.string(), "the header");
    for (const auto& [name, entry] : header.members()) {
      if (name == "__metadata__") continue;
      if (!tensors_.emplace(name, read_tensor(name, entry, reader.rest())).second)
        fail("tensor {} appears twice", name);
    }
  });
}

}  // namespace gallop
