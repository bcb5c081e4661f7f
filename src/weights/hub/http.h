#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gallop::hub {

inline constexpr std::string_view kGatedAdvice =
    "for a gated repository, accept the terms on its page, and set HF_TOKEN or run `hf auth login`";

// A failure that may pass: a lost connection, or a busy server.
class TransientError : public Error {
 public:
  explicit TransientError(const std::string& message, std::optional<std::chrono::seconds> pause = std::nullopt)
      : Error(message), pause_(pause) {}

  // How long the server asked to be left alone.
  std::optional<std::chrono::seconds> pause() const { return pause_; }

 private:
  std::optional<std::chrono::seconds> pause_;
};

struct HttpRequest {
  std::string url;
  std::string token;    // Sent to the URL's own server, and to no other that it redirects to.
  uint64_t offset = 0;  // The first byte wanted.
  uint64_t length = 0;  // How many are wanted. Zero, with no offset, asks for the whole body.
  // Gets the body piece by piece. If the server ignores ranges, that still starts at `offset`, but goes on past
  // `length`. May throw.
  std::function<void(std::span<const std::byte>)> receive;
  bool is_to_hub = true;  // A refusal then comes with advice on tokens.
};

// Returns the reply's Link header, if any. Throws unless the status is a success.
std::string http_get(const HttpRequest& request);

// Percent-encodes all but slashes and unreserved characters.
std::string url_path(std::string_view path);

}  // namespace gallop::hub
