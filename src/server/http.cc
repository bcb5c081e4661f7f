#include "server/http.h"

// The default of 5 makes a burst of clients wait for TCP's retry.
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
// How often an idle connection looks for a shutdown. At the default it wakes 100 times a second on a core that decodes.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 200000
#include <httplib.h>

#include <condition_variable>
#include <filesystem>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/sockets.h"
#include "base/text.h"
#include "server/api_error.h"

namespace gallop {
namespace {

// Connections past the limit get threads of their own, to hear a refusal or a health check's answer. All together stay
// below the usual limit of 1,024 open files.
constexpr int kSpareConnections = 256;
// Longer than the 5 s for which the Python clients keep an idle connection, so that we never close one as they reuse
// it.
constexpr std::chrono::seconds kIdleTimeout{10};
// The library matches a POST's path with std::regex, which recurses for each character.
constexpr size_t kMaxPathBytes = 1024;

thread_local bool on_spare_connection = false;

// Starts a thread for each connection. The library's pool grows only when it counts no idle thread, and a thread that
// is being woken still counts, so of two connections that arrive together one can wait for the other's whole reply.
class Connections {
 public:
  // False if there is no room; the library then closes the connection.
  bool start(std::function<void()> serve) try {
    const std::scoped_lock lock(mutex_);
    finished_.clear();
    const bool spare = open_[0] >= kMaxConnections;
    if (spare && open_[1] >= kSpareConnections) return false;
    std::list<std::jthread> added(1);
    added.front() = std::jthread([this, spare, self = added.begin(), serve = std::move(serve)] {
      on_spare_connection = spare;
      serve();
      const std::scoped_lock ending(mutex_);
      --open_[spare];
      finished_.splice(finished_.end(), running_, self);
      changed_.notify_all();
    });
    running_.splice(running_.end(), added);
    ++open_[spare];
    return true;
  } catch (const std::system_error& error) {
    log::warning("a connection got no thread: {}", error.what());
    return false;
  }

  bool await_none(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, patience, [this] { return running_.empty(); });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<int, 2> open_{};  // Within the limit, and spare.
  std::list<std::jthread> running_;
  std::list<std::jthread> finished_;
};

// Each listener wants to own a queue, and they share one limit.
class SharedQueue : public httplib::TaskQueue {
 public:
  explicit SharedQueue(Connections& connections) : connections_(connections) {}
  bool enqueue(std::function<void()> serve) override { return connections_.start(std::move(serve)); }
  void shutdown() override {}

 private:
  Connections& connections_;
};

ApiError transport_error(int status) {
  if (status == httplib::PayloadTooLarge_413) {
    return {status, std::format("the request body is larger than the limit of {}", format_bytes(kMaxBodyBytes))};
  }
  return {status, std::format("the HTTP request failed: {}", httplib::status_message(status))};
}

// Takes the body as it is, whatever its declared type: `curl -d` calls JSON a form.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) fail("the request body must be JSON, not a multipart form");
  if (request.get_header_value_u64("Content-Length") > kMaxBodyBytes) {
    throw transport_error(httplib::PayloadTooLarge_413);
  }
  std::string body;
  bool too_large = false;
  const bool whole = reader([&](const char* data, size_t size) {
    too_large = too_large || body.size() + size > kMaxBodyBytes;
    if (!too_large) body.append(data, size);
    return true;
  });
  if (too_large) throw transport_error(httplib::PayloadTooLarge_413);
  if (!whole) fail("the request body could not be read");
  return body;
}

bool has_hung_up(const httplib::Request& request) {
  if (request.is_connection_closed()) return true;
  // The library looks at the bare socket, where TLS's goodbye passes for data.
  auto* const session = static_cast<SSL*>(const_cast<void*>(request.ssl));
  return session != nullptr && httplib::tls::is_peer_closed(session, SSL_get_fd(session));
}

void write_reply(HttpReply reply, httplib::Response& response, const std::function<void()>& on_failed_write = {}) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.stream) return response.set_content(std::move(reply.body), reply.content_type);
  response.set_header("Cache-Control", "no-cache");
  response.set_header("X-Accel-Buffering", "no");  // Or nginx holds the events back.
  response.set_chunked_content_provider(
      "text/event-stream", [stream = std::move(reply.stream), on_failed_write](size_t, httplib::DataSink& sink) {
        stream([&](std::string_view text) {
          // An empty chunk would end the reply.
          if (!text.empty() && !sink.write(text.data(), text.size())) on_failed_write();
        });
        sink.done();
        return true;
      });
}

void answer(const HttpServer::Handler& handler, const httplib::Request& request, std::function<std::string()> read,
            httplib::Response& response) {
  // A client that stops reading keeps its socket open, and must count as gone all the same.
  const auto stalled = std::make_shared<std::atomic<bool>>(false);
  HttpReply reply = handler({.method = request.method == "HEAD" ? "GET" : std::string_view(request.method),
                             .path = request.path,
                             .query = {request.params.begin(), request.params.end()},
                             .header = [&request](const std::string& name) { return request.get_header_value(name); },
                             .read_body = std::move(read),
                             .client_left = [&request, stalled] { return *stalled || has_hung_up(request); },
                             .has_header = [&request](const std::string& name) { return request.has_header(name); },
                             .over_limit = on_spare_connection});
  // The library says this itself after an error.
  if (on_spare_connection && reply.status < 400) reply.headers.emplace_back("Connection", "close");
  write_reply(std::move(reply), response, [stalled] { *stalled = true; });
}

void route_to(const HttpServer::Handler& handler, httplib::Server& server) {
  using enum httplib::Server::HandlerResponse;
  server.set_pre_routing_handler([handler](const httplib::Request& request, httplib::Response& response) {
    if (request.path.size() > kMaxPathBytes) {
      response.status = httplib::UriTooLong_414;
    } else if (request.method == "POST") {
      return Unhandled;  // Only a routed handler can read a body.
    } else {
      answer(handler, request, [] { return std::string(); }, response);
    }
    return Handled;
  });
  server.Post(R"([\s\S]*)", [handler](const httplib::Request& request, httplib::Response& response,
                                      const httplib::ContentReader& reader) {
    answer(handler, request, [&] { return read_body(request, reader); }, response);
  });
  server.set_error_handler([](const httplib::Request&, httplib::Response& response) {
    if (response.body.empty()) write_reply(transport_error(response.status).reply(), response);
  });
}

std::unique_ptr<httplib::Server> plain_or_tls_server(const HttpOptions& options) {
  const std::string &certificate = options.tls_certificate, &key = options.tls_key;
  if (certificate.empty() && key.empty()) return std::make_unique<httplib::Server>();
  if (certificate.empty() || key.empty()) fail("TLS needs both --ssl-cert-file and --ssl-key-file");
  for (const std::string& path : {certificate, key}) const MappedFile readable(path);
  auto server = std::make_unique<httplib::SSLServer>(certificate.c_str(), key.c_str());
  if (!server->is_valid()) fail("{} and {} are not a certificate and its key, in PEM form", certificate, key);
  return server;
}

std::unique_ptr<httplib::Server> make_server(const HttpOptions& options) {
  auto server = plain_or_tls_server(options);
  server->set_tcp_nodelay(true);
  server->set_read_timeout(options.timeout);
  server->set_write_timeout(options.timeout);
  server->set_keep_alive_timeout(kIdleTimeout);
  // Past our own limit a body is read and dropped, so that the client gets to hear the refusal; past this, it is cut.
  server->set_payload_max_length(4 * kMaxBodyBytes);
  // Or :: would take the port of the IPv4 addresses in the list too.
  server->set_ipv6_v6only(std::ranges::count_if(options.hosts, std::not_fn(is_socket_path)) > 1);
  // The library's default, SO_REUSEPORT, would let two servers share a port without a word.
  server->set_socket_options([share = options.reuse_port](socket_t socket) {
    allow_rebinding(socket);
    if (share) httplib::default_socket_options(socket);
  });
  return server;
}

std::string why_not_bound() { return take_bind_error().value_or("no such address"); }

// Returns the port.
int bind_address(httplib::Server& server, const std::string& host, int port) {
  take_bind_error();
  const int bound = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (bound < 0) fail("cannot listen on {} port {}: {}", host, port, why_not_bound());
  return bound;
}

void bind_socket(httplib::Server& server, const std::string& path) {
  remove_abandoned_socket(path);
  take_bind_error();
  // The port means nothing here, but 0 would make the library ask which one it got.
  if (!server.set_address_family(AF_UNIX).bind_to_port(path, 1)) fail("cannot listen on {}: {}", path, why_not_bound());
}

}  // namespace

std::string as_received(const std::string& value) { return httplib::decode_path_component(value); }

bool is_socket_path(std::string_view host) { return host.ends_with(".sock"); }

struct HttpServer::Parts {
  struct Listener {
    std::unique_ptr<httplib::Server> server;
    std::jthread thread;
    std::filesystem::path socket_file;
  };

  ~Parts() {
    stop_listening();
    while (!connections.await_none(std::chrono::hours(1))) {
    }
  }

  void stop_listening() {
    for (Listener& listener : listeners) {
      if (!listener.thread.joinable()) continue;
      listener.server->stop();
      listener.thread.join();
      std::error_code ignored;
      if (!listener.socket_file.empty()) std::filesystem::remove(listener.socket_file, ignored);
    }
  }

  Connections connections;
  std::vector<Listener> listeners;
};

HttpServer::HttpServer(const HttpOptions& options, const Handler& handler) : parts_(std::make_unique<Parts>()) {
  int port = options.port;
  for (const std::string& host : options.hosts) {
    Parts::Listener& listener = parts_->listeners.emplace_back(make_server(options));
    httplib::Server& server = *listener.server;
    server.new_task_queue = [&connections = parts_->connections] { return new SharedQueue(connections); };
    route_to(handler, server);
    if (is_socket_path(host)) {
      bind_socket(server, host);
      listener.socket_file = host;
      urls_.push_back("unix:" + host);
    } else {
      port = bind_address(server, host, port);
      urls_.push_back(std::format("{}://{}:{}", options.tls_key.empty() ? "http" : "https",
                                  host.contains(':') ? "[" + host + "]" : host, port));
    }
    listener.thread = std::jthread([&server] { server.listen_after_bind(); });
    server.wait_until_ready();
  }
}

HttpServer::~HttpServer() = default;

bool HttpServer::close(std::chrono::milliseconds patience) {
  parts_->stop_listening();
  return parts_->connections.await_none(patience);
}

}  // namespace gallop
