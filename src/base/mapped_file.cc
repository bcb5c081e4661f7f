#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gallop {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code problem;
  const size_t size = std::filesystem::file_size(path, problem);
  if (problem) fail("cannot read {}: {}", path.string(), problem.message());
  if (size == 0) return;

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = descriptor < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  problem.assign(errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  if (start == MAP_FAILED) fail("cannot read {}: {}", path.string(), problem.message());
  bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedFile::MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) {
  const size_t into_page = reinterpret_cast<uintptr_t>(range.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(range.data()) - into_page, range.size() + into_page, MADV_DONTNEED);
}

}  // namespace gallop
