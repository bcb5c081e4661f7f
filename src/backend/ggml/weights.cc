#include "backend/ggml/weights.h"

#include <bit>
#include <cmath>

#include "backend/ggml/encoding.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace gallop::ggml {
namespace {

constexpr int kMaxHadamard = 8192;  // The matrix is held whole, for devices that have no butterfly.

void upload_plane(ggml_tensor* target, const Tensor& tensor, Encoding encoding, int plane, ThreadPool& pool) {
  size_t offset = 0;
  encode_plane(tensor, encoding, plane, pool, [&](std::span<const std::byte> piece) {
    upload(target, piece, offset);
    offset += piece.size();
  });
  MappedFile::release(tensor.data);
}

}  // namespace

template <class T>
ggml_tensor* Weights::add(std::vector<T> values, std::initializer_list<int64_t> shape) {
  return store_.add(std::is_same_v<T, float> ? GGML_TYPE_F32 : GGML_TYPE_I32, shape,
                    [values = std::move(values)](ggml_tensor* target) { upload<T>(target, values); });
}

void Weights::allocate(ThreadPool& pool) {
  pool_ = &pool;
  store_.allocate();
}

const std::vector<ggml_tensor*>& Weights::planes(const Tensor& tensor) {
  return memoize(planes_, {tensor.data.data(), tensor.data.size()}, [&] {
    const Encoding encoding = choose_encoding(tensor);
    if (encoding.type != tensor.type) {
      conversions_.insert(std::format("ggml lacks {}, so it is held exactly as {}{}", type_info(tensor.type).name,
                                      encoding.planes > 1 ? "two planes of " : "", type_info(encoding.type).name));
    }
    std::vector<ggml_tensor*> planes;
    for (int plane = 0; plane < encoding.planes; ++plane) {
      const auto fill = [=, this, &tensor](ggml_tensor* to) { upload_plane(to, tensor, encoding, plane, *pool_); };
      planes.push_back(ggml_set_name(store_.add(to_ggml(encoding.type), tensor.shape, fill), tensor.name.c_str()));
    }
    return planes;
  });
}

ggml_tensor* Weights::floats(const std::vector<float>& values) {
  return memoize(vectors_, &values, [&] { return add(values, {std::ssize(values)}); });
}

ggml_tensor* Weights::indices(const std::vector<int>& values) {
  return memoize(vectors_, &values, [&] { return add(values, {std::ssize(values)}); });
}

ggml_tensor* Weights::divisors(const Rope& rope) {
  return memoize(vectors_, &rope, [&] {
    std::vector<float> values = rope.frequencies;
    for (float& value : values) value = 1 / value;
    return add(values, {std::ssize(values)});
  });
}

ggml_tensor* Weights::hadamard(int size) {
  if (size > kMaxHadamard) fail("a Hadamard block of {} is past the limit on ggml, {}", size, kMaxHadamard);
  return memoize(hadamards_, size, [&] {
    const float magnitude = 1 / std::sqrt(static_cast<float>(size));
    std::vector<float> values(static_cast<size_t>(size) * size);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = std::popcount((i / size) & (i % size)) % 2 == 0 ? magnitude : -magnitude;
    }
    return add(std::move(values), {size, size});
  });
}

}  // namespace gallop::ggml
