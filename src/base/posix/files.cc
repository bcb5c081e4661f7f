#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/os.h"

namespace gallop::os {
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code error_of(int result) { return result == 0 ? std::error_code() : last_error(); }

}  // namespace

std::expected<std::span<const std::byte>, std::error_code> map_file(const std::filesystem::path& path, size_t bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::unexpected(last_error());
  const void* const start = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  const std::error_code problem = last_error();
  close(file);
  if (start == MAP_FAILED) return std::unexpected(problem);
  return std::span(static_cast<const std::byte*>(start), bytes);
}

void unmap_file(std::span<const std::byte> mapped) { munmap(const_cast<std::byte*>(mapped.data()), mapped.size()); }

void evict_mapped(std::span<const std::byte> pages) {
  madvise(const_cast<std::byte*>(pages.data()), pages.size(), MADV_DONTNEED);
}

std::expected<int, std::error_code> open_to_append(const std::filesystem::path& path, bool is_private) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, is_private ? 0600 : 0666);
  if (file < 0) return std::unexpected(last_error());
  return file;
}

void close_file(int file) { close(file); }

std::expected<bool, std::error_code> lock_file(int file, bool wait) {
  if (flock(file, wait ? LOCK_EX : LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  return std::unexpected(last_error());
}

bool names_file(const std::filesystem::path& path, int file) {
  struct stat named, opened;
  return stat(path.c_str(), &named) == 0 && fstat(file, &opened) == 0 && named.st_ino == opened.st_ino;
}

std::expected<size_t, std::error_code> append_to_file(int file, std::span<const std::byte> bytes) {
  const ssize_t written = write(file, bytes.data(), bytes.size());
  if (written < 0) return std::unexpected(last_error());
  return written;
}

std::error_code empty_file(int file) { return error_of(ftruncate(file, 0)); }

std::error_code flush_file(int file) { return error_of(fsync(file)); }

}  // namespace gallop::os
