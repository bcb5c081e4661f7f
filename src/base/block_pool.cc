#include "base/block_pool.h"

#include <algorithm>
#include <atomic>
#include <memory_resource>
#include <mutex>
#include <vector>

#include "base/memory.h"
#include "base/os.h"

namespace gallop {
namespace {

constexpr size_t kSlabBytes = 256 << 20;
constexpr size_t kSpareBytes = 16 << 20;

// For the counts of holders, so that taking a block seldom allocates. Never destroyed, as blocks may live to the end.
std::pmr::memory_resource* count_memory() {
  static auto* const resource = new std::pmr::synchronized_pool_resource();
  return resource;
}

}  // namespace

class BlockPool::Shelves {
 public:
  explicit Shelves(size_t block_bytes) : stride_(round_up(std::max<size_t>(block_bytes, 1), os::page_size())) {}

  size_t blocks_in_use() const { return in_use_; }

  std::byte* take(bool zeroed) {
    const std::lock_guard lock(mutex_);
    if (spare_.empty() && unused_.empty()) add_slab();
    std::vector<std::byte*>& shelf = spare_.empty() ? unused_ : spare_;
    std::byte* const block = shelf.back();
    shelf.pop_back();
    if (zeroed && &shelf == &spare_) std::fill_n(block, stride_, std::byte{0});
    ++in_use_;
    return block;
  }

  void put_back(std::byte* block) {
    const std::lock_guard lock(mutex_);
    const bool keep = spare_.size() * stride_ < kSpareBytes;
    if (!keep) Memory::discard({block, stride_});
    (keep ? spare_ : unused_).push_back(block);
    --in_use_;
  }

 private:
  void add_slab() {
    const size_t blocks = divide_up(kSlabBytes, stride_);
    std::byte* const slab = slabs_.emplace_back(blocks * stride_).data();
    for (size_t block = blocks; block-- > 0;) unused_.push_back(slab + block * stride_);
  }

  size_t stride_;
  std::atomic<size_t> in_use_ = 0;
  std::mutex mutex_;
  std::vector<Memory> slabs_;
  std::vector<std::byte*> spare_;   // Still in RAM.
  std::vector<std::byte*> unused_;  // Not in RAM.
};

BlockPool::BlockPool(size_t block_bytes)
    : block_bytes_(block_bytes), shelves_(std::make_shared<Shelves>(block_bytes)) {}

size_t BlockPool::bytes_in_use() const { return shelves_->blocks_in_use() * block_bytes_; }

SharedBlock BlockPool::take() const { return share(shelves_->take(/*zeroed=*/true)); }

SharedBlock BlockPool::share(std::byte* block) const {
  return {block, [shelves = shelves_](std::byte* freed) { shelves->put_back(freed); },
          std::pmr::polymorphic_allocator<>(count_memory())};
}

SharedBlock BlockPool::copy_of(const std::byte* bytes) const {
  SharedBlock block = share(shelves_->take(/*zeroed=*/false));
  std::copy_n(bytes, block_bytes_, block.get());
  return block;
}

}  // namespace gallop
