#pragma once

#include <format>
#include <stdexcept>
#include <utility>

namespace gallop {

// A failure whose cause lies outside the program: a file, a flag, a request. The message is for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void fail(std::format_string<Args...> message, Args&&... args) {
  throw Error(std::format(message, std::forward<Args>(args)...));
}

}  // namespace gallop
