#pragma once

#include <chrono>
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
// Each connection has a thread while it lasts. Further ones are `over_limit`.
inline constexpr int kMaxConnections = 512;

// Valid until the reply has been sent.
struct HttpRequest {
  std::string_view method;                                     // HEAD appears as GET.
  std::string_view path;                                       // Without the query.
  std::map<std::string, std::string> query;                    // Decoded. A repeated name keeps its first value.
  std::function<std::string(const std::string& name)> header;  // Empty if it is absent.
  std::function<std::string()> read_body;                      // Call it once. Throws an ApiError.
  std::function<bool()> client_left;
  int owner = 0;  // The Gate sets it: 0 without API keys, else a positive number that stands for the key.
  std::function<bool(const std::string& name)> has_header;
  bool over_limit = false;  // The connection came after kMaxConnections others, and ends with this request.
};

using Send = std::function<void(std::string_view)>;

struct HttpReply {
  int status = 200;
  std::string body;
  std::string content_type = "application/json; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;  // Such as Retry-After.
  std::function<void(const Send&)> stream;  // If set, writes server-sent events in place of `body`. May not throw.
};

// What `HttpRequest::header` gives when a client sends `value`: the library undoes percent-encoding.
std::string as_received(const std::string& value);

struct HttpOptions {
  // Addresses, names, or paths of Unix sockets, which end in .sock.
  std::vector<std::string> hosts = {"127.0.0.1"};
  int port = 8080;  // 0 takes any free one.
  bool reuse_port = false;
  int timeout = 60;             // Seconds for which a client may leave a read or a write waiting.
  std::string tls_certificate;  // Paths of PEM files: both or neither.
  std::string tls_key;
};

bool is_socket_path(std::string_view host);

// The transport: sockets, threads and HTTP framing. It knows no endpoint.
class HttpServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  // Listens at once. Throws an Error if an address cannot be had.
  HttpServer(const HttpOptions& options, const Handler& handler);
  // Waits for every connection to end.
  ~HttpServer();

  // One for each host; a socket's is "unix:" and its path.
  const std::vector<std::string>& urls() const { return urls_; }

  // Stops listening. Returns whether the connections ended within `patience`.
  bool close(std::chrono::milliseconds patience);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::vector<std::string> urls_;
};

}  // namespace gallop
