#pragma once

#include <cstddef>
#include <memory>

namespace gallop {

// It returns to its pool when the last holder lets go, on any thread, and may outlive the pool.
using SharedBlock = std::shared_ptr<std::byte>;

// Blocks of one size, on huge pages. All but a few of the free ones go back to the system. Any thread may use it.
class BlockPool {
 public:
  explicit BlockPool(size_t block_bytes = 0);

  size_t block_bytes() const { return block_bytes_; }
  size_t bytes_in_use() const;

  // It holds zeros, so that nothing of its last use can end up in a file.
  SharedBlock take() const;
  SharedBlock copy_of(const std::byte* bytes) const;

 private:
  class Shelves;

  SharedBlock share(std::byte* block) const;

  size_t block_bytes_;
  std::shared_ptr<Shelves> shelves_;
};

}  // namespace gallop
