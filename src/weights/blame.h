#pragma once

#include <filesystem>

#include "base/error.h"

namespace gallop {

// Returns `action()`, and puts `path` in front of the message of any Error that it throws.
template <class Action>
auto blaming(const std::filesystem::path& path, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace gallop
