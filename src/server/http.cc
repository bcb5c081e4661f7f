#include "server/http.h"

// The default of 5 makes a burst of clients wait for TCP's retry.
#define CPPHTTPLIB_LISTEN_BACKLOG 512
#include <httplib.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "server/api_error.h"

namespace gallop {
namespace {

constexpr std::chrono::seconds kSocketTimeout{60};
constexpr auto kAnyPath = ".*";

ApiError transport_error(int status) {
  if (status == httplib::PayloadTooLarge_413) {
    return {status, std::format("the request body is larger than the limit of {}", format_bytes(kMaxBodyBytes))};
  }
  return {status, std::format("the HTTP request is not valid: {}", httplib::status_message(status))};
}

// Takes the body as it is, whatever its declared type: `curl -d` calls JSON a form.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) fail("the request body must be JSON, not a multipart form");
  std::string body;
  bool too_large = request.get_header_value_u64("Content-Length") > kMaxBodyBytes;
  const bool whole = reader([&](const char* data, size_t size) {
    too_large = too_large || body.size() + size > kMaxBodyBytes;
    if (!too_large) body.append(data, size);
    return true;
  });
  if (too_large) throw transport_error(httplib::PayloadTooLarge_413);
  if (!whole) fail("the request body could not be read");
  return body;
}

void write_reply(HttpReply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!reply.stream) return response.set_content(std::move(reply.body), reply.content_type);
  response.set_header("Cache-Control", "no-cache");
  response.set_header("X-Accel-Buffering", "no");  // Or nginx holds the events back.
  response.set_chunked_content_provider("text/event-stream",
                                        [stream = std::move(reply.stream)](size_t, httplib::DataSink& sink) {
                                          stream([&](std::string_view text) {
                                            // An empty chunk would end the reply.
                                            if (!text.empty()) sink.write(text.data(), text.size());
                                          });
                                          sink.done();
                                          return true;
                                        });
}

HttpRequest view_of(const httplib::Request& request, std::function<std::string()> read) {
  return {.method = request.method == "HEAD" ? "GET" : std::string_view(request.method),
          .path = request.path,
          .query = {request.params.begin(), request.params.end()},
          .header = [&request](const std::string& name) { return request.get_header_value(name); },
          .read_body = std::move(read),
          .client_left = request.is_connection_closed};
}

void configure(httplib::Server& server, const HttpServer::Handler& handler) {
  server.new_task_queue = [] { return new httplib::ThreadPool(kMaxConnections); };
  server.set_tcp_nodelay(true);
  server.set_read_timeout(kSocketTimeout);
  server.set_write_timeout(kSocketTimeout);
  // Past our own limit a body is read and dropped, so that the client gets to hear the refusal; past this, it is cut.
  server.set_payload_max_length(4 * kMaxBodyBytes);
  // The library's default, SO_REUSEPORT, would let two servers share a port without a word.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

  server.Post(kAnyPath, [handler](const httplib::Request& request, httplib::Response& response,
                                  const httplib::ContentReader& reader) {
    write_reply(handler(view_of(request, [&] { return read_body(request, reader); })), response);
  });
  server.set_pre_routing_handler([handler](const httplib::Request& request, httplib::Response& response) {
    if (request.method == "POST") return httplib::Server::HandlerResponse::Unhandled;
    write_reply(handler(view_of(request, [] { return std::string(); })), response);
    return httplib::Server::HandlerResponse::Handled;
  });
  server.set_error_handler([](const httplib::Request&, httplib::Response& response) {
    if (response.body.empty()) write_reply(transport_error(response.status).reply(), response);
  });
}

}  // namespace

struct HttpServer::Parts {
  httplib::Server server;
  std::jthread listener;
};

HttpServer::HttpServer(const std::string& host, int port, const Handler& handler) : parts_(std::make_unique<Parts>()) {
  httplib::Server& server = parts_->server;
  configure(server, handler);
  errno = 0;
  const int bound = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (bound < 0) {
    const bool explained = errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EACCES;
    fail("cannot listen on {} port {}: {}", host, port,
         explained ? std::generic_category().message(errno) : "no such address");
  }
  url_ = host.contains(':') ? std::format("http://[{}]:{}", host, bound) : std::format("http://{}:{}", host, bound);
  parts_->listener = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() { parts_->server.stop(); }

}  // namespace gallop
