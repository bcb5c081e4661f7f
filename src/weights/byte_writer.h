#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "weights/byte_reader.h"

namespace gallop {

// Writes what a ByteReader reads.
struct ByteWriter {
  std::string bytes;

  template <class T>
  void number(T value) {
    bytes += as_text(std::as_bytes(std::span(&value, 1)));
  }

  // For text too.
  void list(const auto& values) {
    number<uint64_t>(values.size());
    bytes += as_text(std::as_bytes(std::span(values)));
  }
};

}  // namespace gallop
