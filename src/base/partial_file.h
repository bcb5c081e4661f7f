#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace gallop {

// Holds a file, which it creates if need be, against other processes. Waits while another one holds it.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

// A file that is written as DESTINATION.incomplete, by one process at a time, and takes its name only when whole.
class PartialFile {
 public:
  // kResume starts from what an earlier attempt left, and leaves its own bytes for the next one.
  enum class Mode { kFresh, kResume };

  PartialFile(const std::filesystem::path& destination, Mode mode);
  ~PartialFile();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::span<const std::byte> bytes);
  void clear();
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
  FileLock lock_;
  Mode mode_;
  uint64_t size_;
  bool committed_ = false;
};

// Creates `folder` and its parents, or throws an Error.
void make_folders(const std::filesystem::path& folder);

}  // namespace gallop
