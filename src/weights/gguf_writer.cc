#include "weights/gguf_writer.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "base/partial_file.h"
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

template <class T>
  requires std::is_scalar_v<T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

void put(std::string& out, const std::string& text) {
  put<uint64_t>(out, text.size());
  out += text;
}

template <class T>
void put(std::string& out, const std::vector<T>& values) {
  put(out, kKindOf<T>);
  put<uint64_t>(out, values.size());
  for (const auto& value : values) put(out, value);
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
  std::string out(kGgufMagic);
  put(out, kGgufVersion);
  put<uint64_t>(out, tensors_.size());
  put<uint64_t>(out, metadata_.size());
  for (const auto& [key, value] : metadata_) {
    put(out, key);
    std::visit(
        [&]<class T>(const T& held) {
          put(out, kKindOf<T>);
          put(out, held);
        },
        value);
  }
  uint64_t offset = 0;
  for (const auto& [tensor, producer] : tensors_) {
    put(out, tensor.name);
    put<uint32_t>(out, tensor.shape.size());
    for (const int64_t length : tensor.shape) put(out, length);
    put(out, tensor.type);
    put(out, offset);
    offset += byte_size(tensor.type, tensor.weights());
    offset += padding_after(offset).size();
  }
  return out;
}

void GgufWriter::save(const std::filesystem::path& path) const {
  PartialFile file(path, PartialFile::Mode::kFresh);
  const std::string head = header();
  file.append(std::as_bytes(std::span(head)));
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
