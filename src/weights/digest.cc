#include "weights/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <format>
#include <memory>
#include <span>
#include <vector>

#include "base/mapped_file.h"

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

std::string git_hash_of_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  return digest(EVP_sha1(), std::format("blob {}{}", file.bytes().size(), '\0'), file.bytes());
}

}  // namespace gallop
