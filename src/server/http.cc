#include "server/http.h"

// The default of 5 makes a burst of clients wait for TCP's retry.
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
// How often an idle connection looks for a shutdown. At the default it wakes 100 times a second on a core that decodes.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 200000
#include <httplib.h>

#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/sockets.h"
#include "base/text.h"
#include "server/api_error.h"
#include "server/connections.h"

namespace gallop {
namespace {

// Longer than the 5 s for which the Python clients keep an idle connection, so that we never close one as they reuse
// it.
constexpr std::chrono::seconds kIdleTimeout{10};
// The library matches a POST's path with std::regex, which recurses for each character.
constexpr size_t kMaxPathBytes = 1024;

thread_local bool on_spare_connection = false;

// The library's server, but for who runs a connection: it never tells a queue which socket a task is for.
class Acceptor final : public httplib::Server {
 public:
  // `tls` lends its certificate, and may be null.
  Acceptor(Connections& connections, std::unique_ptr<httplib::SSLServer> tls)
      : connections_(connections), tls_(std::move(tls)) {
    new_task_queue = [] { return new AtOnce; };
  }

 private:
  struct AtOnce final : httplib::TaskQueue {
    bool enqueue(std::function<void()> task) override {
      task();
      return true;
    }
    void shutdown() override {}
  };

  class Client final : public Connection {
   public:
    Client(Acceptor& acceptor, socket_t socket) : acceptor_(acceptor), socket_(socket) {}
    ~Client() override {
      cut();
      httplib::detail::close_socket(socket_);
    }
    void serve(bool spare) override { acceptor_.converse(socket_, spare); }
    void cut() override { httplib::detail::shutdown_socket(socket_); }

   private:
    Acceptor& acceptor_;
    socket_t socket_;
  };

  bool process_and_close_socket(socket_t socket) override {
    connections_.start(std::make_unique<Client>(*this, socket));
    return true;
  }

  void converse(socket_t socket, bool spare) {
    namespace tls = httplib::tls;
    on_spare_connection = spare;
    const size_t requests = spare ? 1 : keep_alive_max_count_;
    const std::unique_ptr<void, decltype(&tls::free_session)> session(
        tls_ ? tls::create_session(tls_->tls_context(), socket) : nullptr, tls::free_session);
    const auto serve_one = [&](httplib::Stream& stream, bool is_last, bool& closed) {
      return process_request(stream, "", 0, "", 0, is_last, closed,
                             [&](httplib::Request& request) { request.ssl = session.get(); });
    };
    if (!tls_) {
      httplib::detail::process_server_socket(svr_sock_, socket, requests, keep_alive_timeout_sec_, read_timeout_sec_, 0,
                                             write_timeout_sec_, 0, serve_one);
    } else if (session && tls::accept_nonblocking(session.get(), socket, keep_alive_timeout_sec_, 0, nullptr)) {
      const bool graceful = httplib::detail::process_server_socket_ssl(svr_sock_, session.get(), socket, requests,
                                                                       keep_alive_timeout_sec_, read_timeout_sec_, 0,
                                                                       write_timeout_sec_, 0, serve_one);
      // tls::shutdown would wait for the client's goodbye, which an idle pool never sends.
      if (graceful) SSL_shutdown(static_cast<SSL*>(session.get()));
    }
  }

  Connections& connections_;
  std::unique_ptr<httplib::SSLServer> tls_;
};

ApiError transport_error(int status) {
  if (status == httplib::PayloadTooLarge_413) {
    return {status, std::format("the request body is larger than the limit of {}", format_bytes(kMaxBodyBytes))};
  }
  return {status, std::format("the HTTP request failed: {}", httplib::status_message(status))};
}

// Takes the body as it is, whatever its declared type: `curl -d` calls JSON a form.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader,
                      const httplib::Response& verdict) {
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
  if (verdict.status == httplib::UnsupportedMediaType_415) {
    throw ApiError(verdict.status, std::format("a request body cannot have the Content-Encoding '{}'",
                                               request.get_header_value("Content-Encoding")));
  }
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
    answer(handler, request, [&] { return read_body(request, reader, response); }, response);
  });
  server.set_error_handler([](const httplib::Request& request, httplib::Response& response) {
    if (response.body.empty()) write_reply(transport_error(response.status).reply_at(request.path), response);
  });
}

std::unique_ptr<httplib::SSLServer> load_tls(const HttpOptions& options) {
  const std::string &certificate = options.tls_certificate, &key = options.tls_key;
  if (certificate.empty() && key.empty()) return nullptr;
  if (certificate.empty() || key.empty()) fail("TLS needs both --ssl-cert-file and --ssl-key-file");
  for (const std::string& path : {certificate, key}) const MappedFile readable(path);
  auto server = std::make_unique<httplib::SSLServer>(certificate.c_str(), key.c_str());
  if (!server->is_valid()) fail("{} and {} are not a certificate and its key, in PEM form", certificate, key);
  return server;
}

std::unique_ptr<Acceptor> make_server(const HttpOptions& options, Connections& connections) {
  auto server = std::make_unique<Acceptor>(connections, load_tls(options));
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
    std::unique_ptr<Acceptor> server;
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
    Parts::Listener& listener = parts_->listeners.emplace_back(make_server(options, parts_->connections));
    httplib::Server& server = *listener.server;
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
    listener.thread = std::jthread([&server, url = urls_.back()] {
      if (!server.listen_after_bind()) log::error("{} no longer takes connections, as the system refused one", url);
    });
    server.wait_until_ready();
  }
}

HttpServer::~HttpServer() = default;

bool HttpServer::close(std::chrono::milliseconds patience) {
  parts_->stop_listening();
  return parts_->connections.await_none(patience);
}

}  // namespace gallop
