#include "apps/server_flags.h"

#include <algorithm>
#include <filesystem>

namespace gallop {
namespace {

constexpr int kMaxSeconds = 7 * 24 * 3600;

// An empty list is an error, or a variable that was left unset would leave the server open.
void add_keys(std::vector<std::string>& keys, const std::vector<std::string>& added) {
  if (added.empty()) fail("it holds no key");
  for (const std::string& key : added) {
    // Such as a no-break space that came along with a pasted key, which would then never match.
    if (!std::ranges::all_of(key, [](char c) { return c >= ' ' && c <= '~'; })) {
      fail("key {} has a character that is not printable ASCII", keys.size() + 1);
    }
    keys.push_back(key);
  }
}

std::vector<std::string> keys_in_file(FlagValue path) {
  std::vector<std::string> lines = split(read_text_file(path), '\n');
  std::erase_if(lines, [](FlagValue line) { return line.starts_with('#'); });
  return lines;
}

std::vector<std::string> parse_hosts(FlagValue list) {
  std::vector<std::string> hosts = split(list, ',');
  if (hosts.empty()) fail("the address is empty");
  for (std::string& host : hosts) {
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  }
  return hosts;
}

std::string parse_prefix(FlagValue path) {
  std::string prefix;
  for (const std::string& segment : split(path, '/')) prefix += "/" + segment;
  return prefix;
}

void add_origins(CorsOptions& cors, FlagValue list) {
  for (const std::string& origin : split(list, ',')) {
    if (origin == "localhost") {
      cors.local_names_only = true;
    } else {
      cors.origins.push_back(parse_origin(origin));
    }
  }
}

}  // namespace

Flags server_flags(ServeOptions& o) {
  Endpoints& endpoints = o.model.endpoints;
  return {
      {"--host", "ADDRESS,...", "LLAMA_ARG_HOST",
       std::format("Addresses to listen on, or paths of Unix sockets that end in .sock ({})", o.http.hosts.front()),
       [&](FlagValue v) { o.http.hosts = parse_hosts(v); }},
      {"--port", "N", "LLAMA_ARG_PORT", std::format("The port; 0 takes any free one ({})", o.http.port),
       store(o.http.port, 0, 65535)},
      {"--reuse-port", "", "LLAMA_ARG_REUSE_PORT", "Share the port with other servers that have this flag",
       store(o.http.reuse_port)},
      {"--api-prefix", "PATH", "LLAMA_ARG_API_PREFIX", "Serve everything below this path",
       [&](FlagValue v) { o.gate.prefix = parse_prefix(v); }},
      {"-a --alias", "NAME,...", "LLAMA_ARG_ALIAS",
       "What the API calls the model; replies use the alphabetically first (its file or repository)",
       [&](FlagValue v) { std::ranges::sort(o.model.names = split(v, ',')); }},
      {"--tags", "TAG,...", "LLAMA_ARG_TAGS", "Labels for the list of models",
       [&](FlagValue v) { o.model.tags = split(v, ','); }},
      {"-to --timeout", "SECONDS", "LLAMA_ARG_TIMEOUT",
       std::format(
           "Drop a client that leaves a read or a write waiting this long; it never limits a reply. 0 is a week ({})",
           o.http.timeout),
       [&](FlagValue v) {
         const int64_t seconds = parse_number<int64_t>(v);
         o.http.timeout = seconds > 0 && seconds < kMaxSeconds ? static_cast<int>(seconds) : kMaxSeconds;
       }},
      {"--drain-timeout", "SECONDS", "LLAMA_ARG_DRAIN_TIMEOUT",
       std::format("How long the requests under way may go on after SIGINT or SIGTERM ({})", o.drain_seconds),
       store(o.drain_seconds, 0, kMaxSeconds)},
      {"--sse-ping-interval", "SECONDS", "LLAMA_ARG_SSE_PING_INTERVAL",
       std::format("The longest silence of a stream; -1 is no limit ({})", o.model.defaults.sse_ping_interval),
       store(o.model.defaults.sse_ping_interval, -1, kMaxSeconds)},
      {"--ui --webui !--no-ui !--no-webui", "", "LLAMA_ARG_UI", "Serve the page at / (on)", store(o.gate.serves_page)},
      {"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", "Serve /metrics, for Prometheus", store(endpoints.metrics)},
      {"--slots !--no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", "Serve /slots (on)", store(endpoints.slots)},
      {"--slot-save-path", "PATH", "LLAMA_ARG_SLOT_SAVE_PATH",
       "Let clients save slots in this folder, and restore them",
       [&](FlagValue v) {
         if (std::error_code ignored; !std::filesystem::is_directory(v, ignored)) fail("{} is not a folder", v);
         endpoints.slot_save_path = v;
       }},
  };
}

Flags access_flags(ServeOptions& o) {
  CorsOptions& cors = o.gate.cors;
  return {
      {"--api-key", "KEY,...", "LLAMA_API_KEY", "Keys, of which a request must bring one; adds up",
       [&](FlagValue v) { add_keys(o.gate.keys, split(v, ',')); }, "", Flag::Role::kSecret},
      {"--api-key-file", "PATH", "LLAMA_ARG_API_KEY_FILE", "A file with a key or a # comment on each line; adds up",
       [&](FlagValue v) { add_keys(o.gate.keys, keys_in_file(v)); }},
      {"--ssl-cert-file", "PATH", "LLAMA_ARG_SSL_CERT_FILE", "Serve HTTPS with this certificate chain, in PEM form",
       store(o.http.tls_certificate)},
      {"--ssl-key-file", "PATH", "LLAMA_ARG_SSL_KEY_FILE", "Its private key", store(o.http.tls_key)},
      {"--cors-origins", "ORIGIN,...", "LLAMA_ARG_CORS_ORIGINS",
       "Web pages that may use the server besides its own, or * for all; adds up",
       [&](FlagValue v) { add_origins(cors, v); }},
      {"--cors-methods", "LIST", "LLAMA_ARG_CORS_METHODS",
       std::format("The methods that they may use ({})", cors.methods), store(cors.methods)},
      {"--cors-headers", "LIST", "LLAMA_ARG_CORS_HEADERS",
       std::format("The headers that they may send ({})", cors.headers), store(cors.headers)},
      {"--cors-credentials !--no-cors-credentials", "", "LLAMA_ARG_CORS_CREDENTIALS",
       "Whether they may send cookies (on)", store(cors.credentials)},
  };
}

}  // namespace gallop
