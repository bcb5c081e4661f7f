#include "weights/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <ranges>

#include "base/text.h"
#include "base/version.h"
#include "weights/environment.h"

namespace gallop::hub {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 30;
constexpr long kMaxRedirects = 10;
constexpr long kPartialContent = 206;

bool is_transient(CURLcode code) {
  constexpr std::array kCodes{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                              CURLE_SSL_CONNECT_ERROR,    CURLE_PARTIAL_FILE,    CURLE_GOT_NOTHING,
                              CURLE_SEND_ERROR,           CURLE_RECV_ERROR,      CURLE_HTTP2,
                              CURLE_HTTP2_STREAM};
  return std::ranges::contains(kCodes, code);
}

[[noreturn]] void fail_with_status(const std::string& url, long status) {
  const std::string message = std::format("{} answered with HTTP status {}", url, status);
  if (status == 408 || status == 429 || status >= 500) throw TransientError(message);
  if (status == 401 || status == 403 || status == 404) {
    fail("{}: check the name, and for a private or gated repository set HF_TOKEN", message);
  }
  throw Error(message);
}

class Transfer {
 public:
  explicit Transfer(const HttpRequest& request) : request_(request), to_skip_(request.offset) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, std::format("gallop/{}", version()).c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https:") ? "https" : "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMaxRedirects);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::on_data);
    set(CURLOPT_WRITEDATA, this);
    if (const auto file = environment::certificate_file()) set(CURLOPT_CAINFO, file->c_str());
    if (request.offset > 0) set(CURLOPT_RANGE, std::format("{}-", request.offset).c_str());
    if (!request.token.empty()) {
      // libcurl withholds credentials when a redirect changes the scheme, the host or the port.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
  }

  void perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (code == CURLE_HTTP_RETURNED_ERROR || (code == CURLE_OK && status() / 100 != 2)) {
      fail_with_status(request_.url, status());
    }
    if (code == CURLE_OK) return;
    const std::string message =
        std::format("cannot fetch {}: {}", request_.url, reason_[0] ? reason_.data() : curl_easy_strerror(code));
    if (is_transient(code)) throw TransientError(message);
    throw Error(message);
  }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  long status() const {
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  void deliver(std::span<const std::byte> piece) {
    if (status() == kPartialContent) to_skip_ = 0;
    const size_t skipped = std::min<uint64_t>(to_skip_, piece.size());
    to_skip_ -= skipped;
    request_.receive(piece.subspan(skipped));
  }

  // An exception must not unwind through libcurl.
  static size_t on_data(char* data, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.deliver(std::as_bytes(std::span(data, size)));
      return size;
    } catch (...) {
      transfer.thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  const HttpRequest& request_;
  uint64_t to_skip_;
  std::exception_ptr thrown_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

std::string url_segment(std::string_view segment) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(curl_easy_escape(nullptr, segment.data(), segment.size()),
                                                            curl_free);
  return escaped.get();
}

}  // namespace

std::string http_get(const HttpRequest& request) {
  if (escape_controls(request.token) != request.token) fail("the Hugging Face token holds a control character");
  Transfer transfer(request);
  transfer.perform();
  return transfer.header("Link");
}

std::string url_path(std::string_view path) {
  const auto escape = [](auto segment) { return url_segment(std::string_view(segment)); };
  return join(path | std::views::split('/') | std::views::transform(escape), "/");
}

}  // namespace gallop::hub
