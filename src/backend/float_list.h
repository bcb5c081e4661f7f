#pragma once

#include <memory>
#include <span>
#include <utility>

#include "backend/device.h"

namespace gallop {

// A queue of floats on the host or on a device. It keeps its memory, so that a steady step allocates nothing.
class FloatList {
 public:
  explicit FloatList(DevicePtr device = nullptr) : device_(std::move(device)) {}

  size_t size() const { return size_; }
  // They stay in place until the next append, even if they are dropped.
  Floats all() const { return store_ ? Floats(*store_, first_, size_) : Floats(); }

  void append(const Floats& values);
  // Neighbours are copied together.
  void append(std::span<const Floats> parts);
  void drop(size_t count);
  void truncate(size_t count) { size_ = count; }
  void clear() { drop(size_); }

 private:
  void make_room(size_t more);

  DevicePtr device_;
  std::unique_ptr<FloatStore> store_;
  size_t capacity_ = 0, first_ = 0, size_ = 0;
};

}  // namespace gallop
