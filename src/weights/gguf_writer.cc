#include "weights/gguf_writer.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "base/partial_file.h"
#include "weights/byte_writer.h"
#include "weights/gguf_value.h"

namespace gallop {
namespace {

template <class T>
constexpr GgufKind kKindOf = GgufKind::kArray;
template <>
constexpr GgufKind kKindOf<bool> = GgufKind::kBool;
template <>
constexpr GgufKind kKindOf<uint16_t> = GgufKind::kU16;
template <>
constexpr GgufKind kKindOf<uint32_t> = GgufKind::kU32;
template <>
constexpr GgufKind kKindOf<int32_t> = GgufKind::kI32;
template <>
constexpr GgufKind kKindOf<float> = GgufKind::kF32;
template <>
constexpr GgufKind kKindOf<std::string> = GgufKind::kString;

// A value of the metadata, without its kind.
template <class T>
void write_value(ByteWriter& out, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    out.number(value);
  } else if constexpr (kKindOf<T> == GgufKind::kString) {
    out.list(value);
  } else {
    out.number(kKindOf<typename T::value_type>);
    out.number<uint64_t>(value.size());
    for (const auto& item : value) write_value<typename T::value_type>(out, item);
  }
}

std::span<const std::byte> padding_after(size_t size) {
  static constexpr std::array<std::byte, kGgufAlignment> kZeros{};
  return std::span(kZeros).first(-size % kGgufAlignment);
}

}  // namespace

void GgufWriter::set(std::string key, Value value) { metadata_.insert_or_assign(std::move(key), std::move(value)); }

void GgufWriter::add_tensor(std::string name, TensorType type, std::vector<int64_t> shape, Producer producer) {
  Tensor tensor{.name = std::move(name), .type = type, .shape = std::move(shape)};
  tensor.check_shape();
  tensors_.push_back({std::move(tensor), std::move(producer)});
}

void GgufWriter::add_tensor(std::string name, TensorType type, std::vector<int64_t> shape,
                            std::span<const float> values) {
  add_tensor(std::move(name), type, std::move(shape), Producer());
  std::vector<std::byte> blocks(byte_size(type, values.size()));
  quantize(type, values, tensors_.back().tensor.columns(), blocks);
  tensors_.back().producer = [blocks = std::move(blocks)](const Sink& sink) { sink(blocks); };
}

std::string GgufWriter::header() const {
  ByteWriter out{std::string(kGgufMagic)};
  out.number(kGgufVersion);
  out.number<uint64_t>(tensors_.size());
  out.number<uint64_t>(metadata_.size());
  for (const auto& [key, value] : metadata_) {
    out.list(key);
    std::visit(
        [&]<class T>(const T& held) {
          out.number(kKindOf<T>);
          write_value(out, held);
        },
        value);
  }
  uint64_t offset = 0;
  for (const auto& [tensor, producer] : tensors_) {
    out.list(tensor.name);
    out.number<uint32_t>(tensor.shape.size());
    for (const int64_t length : tensor.shape) out.number(length);
    out.number(tensor.type);
    out.number(offset);
    offset += byte_size(tensor.type, tensor.weights());
    offset += padding_after(offset).size();
  }
  return std::move(out.bytes);
}

void GgufWriter::save(const std::filesystem::path& path) const {
  PartialFile file(path, PartialFile::Mode::kFresh);
  file.append(header());
  file.append(padding_after(file.size()));
  for (const auto& [tensor, producer] : tensors_) {
    const uint64_t end = file.size() + byte_size(tensor.type, tensor.weights());
    producer([&](std::span<const std::byte> piece) { file.append(piece); });
    if (file.size() != end) throw std::logic_error("the data of tensor " + tensor.name + " does not match its shape");
    file.append(padding_after(end));
  }
  file.commit();
}

}  // namespace gallop
