#include "backend/float_list.h"

#include <algorithm>
#include <vector>

namespace gallop {
namespace {

constexpr size_t kSmallList = 1 << 20;

class HostFloats final : public FloatStore {
 public:
  explicit HostFloats(size_t floats) : values_(floats) {}

  std::span<const float> fetch(size_t first, size_t count) const override { return {&values_[first], count}; }
  void write(size_t first, const Floats& from) override { std::ranges::copy(from.on_host(), &values_[first]); }

 private:
  std::vector<float> values_;
};

}  // namespace

void FloatList::append(const Floats& values) {
  if (values.empty()) return;
  make_room(values.size());
  store_->write(first_ + size_, values);
  size_ += values.size();
}

void FloatList::append(std::span<const Floats> parts) {
  Floats run;
  for (const Floats& part : parts) {
    if (!run.extend(part)) append(std::exchange(run, part));
  }
  append(run);
}

void FloatList::drop(size_t count) {
  size_ -= count;
  first_ = size_ == 0 ? 0 : first_ + count;
}

// A device cannot move floats to a place that overlaps them.
void FloatList::make_room(size_t more) {
  if (first_ + size_ + more <= capacity_) return;
  const Floats held = all();
  std::unique_ptr<FloatStore> old;
  if (size_ + more > capacity_ || size_ > first_) {
    // A small list doubles, so that it soon stops growing. A large one spares the device's memory.
    const size_t needed = size_ + more;
    capacity_ = std::max(capacity_, needed + std::clamp(kSmallList, needed / 4, needed));
    old =
        std::exchange(store_, device_ ? make_float_store(device_, capacity_) : std::make_unique<HostFloats>(capacity_));
  }
  if (!held.empty()) store_->write(0, held);
  first_ = 0;
}

}  // namespace gallop
