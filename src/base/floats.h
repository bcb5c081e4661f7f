#pragma once

#include <cassert>
#include <concepts>
#include <cstddef>
#include <span>

namespace gallop {

class Floats;

// Memory for floats, which may be a device's.
class FloatStore {
 public:
  virtual ~FloatStore() = default;

  // The result lasts until the store changes.
  virtual std::span<const float> fetch(size_t first, size_t count) const = 0;
  virtual void write(size_t first, const Floats& from) = 0;
};

// Like a span, but the floats may be on a device. They stay there unless the host asks for them.
class Floats {
 public:
  Floats() = default;
  Floats(const FloatStore& store, size_t first, size_t size) : store_(&store), first_(first), size_(size) {}
  Floats(const std::convertible_to<std::span<const float>> auto& values)
      : host_(std::data(values)), size_(std::size(values)) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const FloatStore* store() const { return store_; }
  size_t offset() const { return first_; }

  Floats subspan(size_t first, size_t count) const {
    assert(first + count <= size_);
    return placed(first_ + first, count);
  }
  Floats subspan(size_t first) const { return subspan(first, size_ - first); }
  Floats first(size_t count) const { return subspan(0, count); }

  // Grows to take in `next`, if that starts where this ends.
  bool extend(const Floats& next) {
    if (next.store_ != store_ || next.host_ != host_ || next.first_ != first_ + size_) return false;
    size_ += next.size_;
    return true;
  }

  // From a device, each call makes a copy.
  std::span<const float> on_host() const {
    if (empty()) return {};
    return store_ != nullptr ? store_->fetch(first_, size_) : std::span(host_ + first_, size_);
  }

 private:
  Floats placed(size_t first, size_t size) const {
    Floats part = *this;
    part.first_ = first;
    part.size_ = size;
    return part;
  }

  const FloatStore* store_ = nullptr;
  const float* host_ = nullptr;
  size_t first_ = 0, size_ = 0;
};

}  // namespace gallop
