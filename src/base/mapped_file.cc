#include "base/mapped_file.h"

#include <cstdint>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/os.h"

namespace gallop {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code problem;
  const size_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("cannot read {}: {}", path.string(), problem.message());
  if (size == 0) return;

  const auto mapped = os::map_file(path, size);
  if (!mapped) fail("cannot read {}: {}", path.string(), mapped.error().message());
  bytes_ = *mapped;
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) os::unmap_file(bytes_);
}

void MappedFile::release(std::span<const std::byte> range) {
  const size_t into_page = reinterpret_cast<uintptr_t>(range.data()) % os::page_size();
  os::evict_mapped({range.data() - into_page, range.size() + into_page});
}

}  // namespace gallop
