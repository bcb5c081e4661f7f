#include "weights/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <format>
#include <memory>
#include <span>
#include <vector>

#include "base/mapped_file.h"
#include "weights/gguf.h"

namespace gallop {
namespace {

constexpr size_t kStride = 16 << 20;

std::string digest(const EVP_MD* algorithm, std::string_view prefix, std::span<const std::byte> mapped) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), algorithm);
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
  for (size_t start = 0; start < mapped.size(); start += kStride) {
    const auto part = mapped.subspan(start, std::min(kStride, mapped.size() - start));
    EVP_DigestUpdate(context.get(), part.data(), part.size());
    MappedFile::release(part);
  }
  std::vector<unsigned char> bytes(EVP_MD_get_size(algorithm));
  EVP_DigestFinal(context.get(), bytes.data(), nullptr);
  std::string text;
  for (const unsigned char byte : bytes) text += std::format("{:02x}", byte);
  return text;
}

}  // namespace

std::string sha256(std::string_view text) { return digest(EVP_sha256(), text, {}); }

std::string sha256_of_file(const std::filesystem::path& path) {
  return digest(EVP_sha256(), "", MappedFile(path).bytes());
}

std::string fingerprint(const Gguf& model) {
  constexpr size_t kSamples = 16;
  constexpr size_t kSampleBytes = 512;
  const std::string_view architecture = model.get<std::string_view>("general.architecture");
  std::string traits;
  for (const auto& [key, value] : model.metadata()) {
    if (!key.starts_with("general.") && !key.starts_with("tokenizer.")) traits.append(key).append(as_text(value.bytes));
  }
  for (const Tensor& tensor : model.tensors()) {
    traits += std::format("{} {} {}", tensor.name, type_info(tensor.type).name, format_shape(tensor.shape));
    for (size_t sample = 0; sample < kSamples; ++sample) {
      traits += as_text(tensor.data).substr(tensor.data.size() / kSamples * sample, kSampleBytes);
    }
    MappedFile::release(tensor.data);
  }
  return sha256(traits.append(architecture));
}

std::string git_hash_of_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  return digest(EVP_sha1(), std::format("blob {}{}", file.bytes().size(), '\0'), file.bytes());
}

}  // namespace gallop
