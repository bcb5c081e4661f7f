#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gallop {

inline constexpr size_t kMaxBodyBytes = size_t{32} << 20;
// Each connection has a thread while it lasts. Further connections wait.
inline constexpr int kMaxConnections = 256;

// Valid until the reply has been sent.
struct HttpRequest {
  std::string_view method;                                     // HEAD appears as GET.
  std::string_view path;                                       // Without the query.
  std::map<std::string, std::string> query;                    // Decoded. A repeated name keeps its first value.
  std::function<std::string(const std::string& name)> header;  // Empty if it is absent.
  std::function<std::string()> read_body;                      // Call it once. Throws an ApiError.
  std::function<bool()> client_left;
  int owner = 0;  // The Gate sets it: 0 without API keys, else a positive number that stands for the key.
};

using Send = std::function<void(std::string_view)>;

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;  // Such as Retry-After.
  std::function<void(const Send&)> stream;  // If set, writes server-sent events in place of `body`. May not throw.
};

// The transport: sockets, threads and HTTP framing. It knows no endpoint.
class HttpServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  // Listens at once, on any free port if `port` is 0. Throws an Error if the address cannot be had.
  HttpServer(const std::string& host, int port, const Handler& handler);
  // Waits for the handlers that are running.
  ~HttpServer();

  const std::string& url() const { return url_; }

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::string url_;
};

}  // namespace gallop
