#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace gallop {

// A file mapped for reading. Its pages count against the process only while they are in use: see `release`.
class MappedFile {
 public:
  // Throws an Error naming the path and the reason.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  // Hands the pages of `range`, a part of any MappedFile, back to the system. They stay readable.
  static void release(std::span<const std::byte> range);

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace gallop
