#include "weights/gguf_file.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "base/error.h"
#include "weights/blame.h"

namespace gallop {
namespace {

constexpr uint64_t kMaxEntries = 1 << 20;  // Of keys, and of tensors.
constexpr size_t kMaxNameLength = 1024;
constexpr uint32_t kMaxAxes = 4;

// A tensor before its bytes are found.
struct Placed {
  Tensor tensor;
  uint64_t offset;  // From the start of the data.
  uint64_t extent;  // Up to the next tensor, or to the end of the file.
};

size_t round_up(size_t size, size_t alignment) { return (size + alignment - 1) / alignment * alignment; }

void check_magic(std::span<const std::byte> bytes) {
  const std::string_view text = as_text(bytes);
  if (text.starts_with(kGgufMagic)) return;
  if (text.empty()) fail("the file is empty");
  refuse_lfs_pointer(bytes);
  if (text.size() > 8 && text.substr(8).starts_with("{\"")) fail("this is a safetensors file; name its folder instead");
  fail("this is not a GGUF file");
}

void check_version(uint32_t version) {
  if (version == 2 || version == kGgufVersion) return;
  if (std::byteswap(version) == kGgufVersion) fail("big-endian GGUF files are not supported");
  fail("GGUF version {} is not supported; versions 2 and {} are", version, kGgufVersion);
}

uint64_t read_count(ByteReader& reader, std::string_view what) {
  const auto count = reader.number<uint64_t>();
  if (count > kMaxEntries) fail("the header claims {} {}; the limit is {}", count, what, kMaxEntries);
  return count;
}

std::string_view read_name(ByteReader& reader) {
  const std::string_view name = reader.string();
  if (name.empty() || name.size() > kMaxNameLength)
    fail("the header is damaged: it has a name of {} bytes", name.size());
  return name;
}

GgufMetadata read_metadata(ByteReader& reader, uint64_t count) {
  GgufMetadata metadata;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = read_name(reader);
    if (!metadata.emplace(key, GgufValue::read(reader)).second) fail("the key {} appears twice", key);
  }
  return metadata;
}

Placed read_tensor(ByteReader& reader) {
  Tensor tensor{.name = std::string(read_name(reader))};
  const auto axes = reader.number<uint32_t>();
  if (axes > kMaxAxes) fail("tensor {} has {} axes; the limit is {}", tensor.name, axes, kMaxAxes);
  for (uint32_t axis = 0; axis < axes; ++axis) tensor.shape.push_back(reader.number<int64_t>());
  if (axes == 0) tensor.shape.push_back(1);

  const auto id = reader.number<uint32_t>();
  const auto type = tensor_type_from_id(id);
  if (!type) fail("tensor {} has the unknown type {}, which is retired or private to another program", tensor.name, id);
  tensor.type = *type;
  tensor.check_shape();
  return {.tensor = std::move(tensor), .offset = reader.number<uint64_t>()};
}

size_t alignment_of(const GgufMetadata& metadata) {
  const auto entry = metadata.find("general.alignment");
  if (entry == metadata.end()) return kGgufAlignment;
  const auto alignment = entry->second.as<int64_t>(entry->first);
  // Below 8, floats and block scales would lie at addresses that they cannot be read from.
  if (alignment < 8 || !std::has_single_bit<uint64_t>(alignment)) {
    fail("general.alignment is {}, but should be a power of two from 8 up", alignment);
  }
  return alignment;
}

void measure_extents(std::span<Placed> tensors, uint64_t data_size) {
  std::vector<Placed*> last_first;
  for (Placed& placed : tensors) last_first.push_back(&placed);
  std::ranges::sort(last_first, std::greater(), &Placed::offset);
  uint64_t end = data_size;
  for (Placed* placed : last_first) {
    const uint64_t start = std::min(placed->offset, end);
    placed->extent = end - start;
    end = start;
  }
}

// Id 42 is Q2_0, but early ternary files put PQ2_0 blocks under it. Only the room that the tensors take tells which.
void resolve_type_42(std::span<Placed> tensors, const GgufMetadata& metadata, size_t alignment) {
  auto doubtful =
      tensors | std::views::filter([](const Placed& each) { return each.tensor.type == TensorType::kQ2_0; });
  if (doubtful.empty()) return;
  const auto version = metadata.find("general.quantization_version");
  if (version != metadata.end() && version->second.kind == GgufKind::kString) {
    fail("the tensors of type 42 have oxibonsai's private layout, which is not supported");
  }
  const auto all_fit = [&](TensorType type) {
    return std::ranges::all_of(doubtful, [&](const Placed& each) {
      const size_t size = byte_size(type, each.tensor.weights());
      return each.tensor.columns() % type_info(type).block_weights == 0 && size <= each.extent &&
             each.extent <= round_up(size, alignment);
    });
  };
  const bool q2_0 = all_fit(TensorType::kQ2_0);
  const bool pq2_0 = all_fit(TensorType::kPQ2_0);
  if (q2_0 && pq2_0) fail("the tensors of type 42 are too small to tell whether they are Q2_0 or PQ2_0");
  if (!q2_0 && !pq2_0) {
    fail(
        "the tensors of type 42 have the size of neither Q2_0 nor PQ2_0: the file is truncated, or uses a private "
        "type");
  }
  for (Placed& each : doubtful) each.tensor.type = pq2_0 ? TensorType::kPQ2_0 : TensorType::kQ2_0;
}

std::span<const std::byte> bytes_of(const Placed& placed, std::span<const std::byte> data, size_t alignment) {
  const Tensor& tensor = placed.tensor;
  const size_t size = byte_size(tensor.type, tensor.weights());
  if (placed.offset % alignment != 0) fail("tensor {} is not aligned to {} bytes", tensor.name, alignment);
  if (placed.offset > data.size() || size > data.size() - placed.offset) {
    fail("the file is truncated: it ends before tensor {} does", tensor.name);
  }
  if (size > placed.extent) {
    fail("tensor {} needs {} bytes as {}, but the next tensor starts after {}", tensor.name, size,
         type_info(tensor.type).name, placed.extent);
  }
  return data.subspan(placed.offset, size);
}

void parse(GgufFile& file) {
  const auto bytes = file.mapping.bytes();
  check_magic(bytes);
  ByteReader reader(bytes.subspan(kGgufMagic.size()));
  check_version(reader.number<uint32_t>());
  const uint64_t tensor_count = read_count(reader, "tensors");
  file.metadata = read_metadata(reader, read_count(reader, "keys"));
  std::vector<Placed> tensors;
  while (tensors.size() < tensor_count) tensors.push_back(read_tensor(reader));

  const size_t alignment = alignment_of(file.metadata);
  const auto data = bytes.subspan(std::min(round_up(bytes.size() - reader.rest().size(), alignment), bytes.size()));
  measure_extents(tensors, data.size());
  resolve_type_42(tensors, file.metadata, alignment);
  for (Placed& placed : tensors) {
    placed.tensor.data = bytes_of(placed, data, alignment);
    file.tensors.push_back(std::move(placed.tensor));
  }
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path) : mapping(path) {
  blaming(path, [&] { parse(*this); });
}

}  // namespace gallop
