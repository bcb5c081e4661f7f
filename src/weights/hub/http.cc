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
#include "weights/names.h"

namespace gallop::hub {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 30;
constexpr long kMaxRedirects = 10;
constexpr long kPartialContent = 206;

bool is_transient(CURLcode code) {
  constexpr std::array kCodes{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT,      CURLE_OPERATION_TIMEDOUT,
                              CURLE_SSL_CONNECT_ERROR,    CURLE_PARTIAL_FILE,         CURLE_GOT_NOTHING,
                              CURLE_SEND_ERROR,           CURLE_RECV_ERROR,           CURLE_HTTP2,
                              CURLE_HTTP2_STREAM,         CURLE_COULDNT_RESOLVE_PROXY};
  return std::ranges::contains(kCodes, code);
}

class Transfer {
 public:
  explicit Transfer(const HttpRequest& request) : request_(request), to_skip_(request.offset) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, std::format("gallop/{}", version()).c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, lower_case(request.url).starts_with("http:") ? "http,https" : "https");
    set(CURLOPT_DEFAULT_PROTOCOL, "https");  // Or an address with no scheme would get the token in the clear.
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
    if (request.length > 0) {
      set(CURLOPT_RANGE, std::format("{}-{}", request.offset, request.offset + request.length - 1).c_str());
    }
    if (!request.token.empty()) {
      // libcurl withholds credentials when a redirect changes the scheme, the host or the port.
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
  }

  void perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (code == CURLE_HTTP_RETURNED_ERROR || (code == CURLE_OK && status() / 100 != 2)) fail_with_status();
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

  // Hugging Face sends RateLimit with every reply, as in `"api";r=0;t=55`: none remain, for 55 seconds.
  std::optional<std::chrono::seconds> pause_asked_for() const {
    constexpr std::string_view kUsedUp = ";r=0;t=";
    std::string limit = header("RateLimit");
    std::erase(limit, ' ');
    const size_t found = limit.find(kUsedUp);
    const std::string seconds =
        found != std::string::npos ? limit.substr(found + kUsedUp.size()) : header("Retry-After");
    if (seconds.empty() || seconds.front() < '0' || seconds.front() > '9') return std::nullopt;
    return std::chrono::seconds(leading_number(seconds));
  }

  [[noreturn]] void fail_with_status() const {
    const long code = status();
    std::string message = std::format("{} answered with HTTP status {}", request_.url, code);
    if (const std::string reason = header("X-Error-Message"); !reason.empty()) message += std::format(" ({})", reason);
    if (code == 408 || code == 429 || code >= 500) throw TransientError(message, pause_asked_for());
    if (header("X-Error-Code") == "GatedRepo") fail("{}: {}", message, kGatedAdvice);
    if (request_.is_to_hub && (code == 401 || code == 403 || code == 404)) {
      fail("{}: check the name, and {}", message,
           request_.token.empty() ? "for a private or gated repository set HF_TOKEN"
                                  : "that your token is valid and may read it");
    }
    throw Error(message);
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
