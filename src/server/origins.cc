#include "server/origins.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace gallop {
namespace {

constexpr std::string_view kSchemeEnd = "://";

// The host and port. Empty for the origin "null", which sandboxed frames and local files have.
std::string_view authority_of(std::string_view origin) {
  const size_t end = origin.find(kSchemeEnd);
  return end == origin.npos ? "" : origin.substr(end + kSchemeEnd.size());
}

// Whether no stranger's DNS server can answer for this host: it is an address, or a name of the local network.
bool is_local_authority(std::string_view authority) {
  constexpr auto kPrivateDomains = std::to_array<std::string_view>(
      {".localhost", ".local", ".localdomain", ".internal", ".home.arpa", ".home", ".corp", ".lan"});
  if (authority.starts_with('[')) return true;
  std::string_view name = authority.substr(0, authority.find(':'));
  if (name.ends_with('.')) name.remove_suffix(1);
  return !name.contains('.') || name.find_first_not_of("0123456789.") == name.npos ||
         std::ranges::any_of(kPrivateDomains, [&](std::string_view domain) { return name.ends_with(domain); });
}

// For a request without Sec-Fetch-Site. A page can change the value of Accept-Language, but cannot take it away. Node's
// fetch sends it too, along with a Sec-Fetch-Mode that a browser never sends alone and that a page cannot add.
bool comes_from_browser(const HttpRequest& request) {
  if (request.has_header("Sec-Fetch-Mode")) return false;
  return request.has_header("Origin") || request.has_header("Accept-Language") ||
         request.header("User-Agent").starts_with("Mozilla/");
}

std::string refusal_of(std::string_view origin) {
  if (origin.empty()) return "a web page from another origin may not use this server; see --cors-origins";
  return std::format("a web page from {} may not use this server, unless --cors-origins lists it",
                     origin.substr(0, 200));
}

}  // namespace

std::string parse_origin(std::string_view text) {
  std::string origin = lower_case(text);
  if (origin == "*" || origin == "null") return origin;
  if (origin.ends_with('/')) origin.pop_back();
  const std::string_view authority = authority_of(origin);
  if (authority.empty() || authority.find_first_of("/*? ") != authority.npos) {
    fail("'{}' is not * or an origin, such as https://chat.example.com or http://localhost:3000", text);
  }
  const bool usual_port = (origin.starts_with("http:") && origin.ends_with(":80")) ||
                          (origin.starts_with("https:") && origin.ends_with(":443"));
  return usual_port ? origin.substr(0, origin.rfind(':')) : origin;
}

std::optional<std::string> OriginPolicy::objection(const HttpRequest& request) const {
  const std::string origin = lower_case(request.header("Origin"));
  if (lists(origin)) return std::nullopt;

  std::string host = lower_case(request.header("Host"));
  const auto is_known = [&] { return is_local_authority(host) || request.owner != 0 || lists("http://" + host); };
  if (options_.local_names_only && !is_known() && !lists("https://" + host)) {
    return std::format("--cors-origins localhost refuses requests for the name {}", host.substr(0, 200));
  }

  // Browsers send this only to localhost and over HTTPS, where a name cannot be rebound, and proxies leave it alone.
  // "none" is the address bar, or an extension that the user allowed to come here.
  if (const std::string site = request.header("Sec-Fetch-Site"); !site.empty()) {
    return site == "same-origin" || site == "none" ? std::nullopt : std::optional(refusal_of(origin));
  }

  if (!origin.empty()) {
    const std::string_view sender = authority_of(origin);
    if (sender.empty() || (sender != host && sender != lower_case(request.header("X-Forwarded-Host")))) {
      return refusal_of(origin);
    }
    host = sender;
  }
  // What is left looks like our own page, as does a stranger's whose name was pointed here after it loaded.
  return is_known() || !comes_from_browser(request) ? std::nullopt : std::optional(refusal_of("http://" + host));
}

void OriginPolicy::add_headers(const HttpRequest& request, HttpReply& reply) const {
  auto& headers = reply.headers;
  // These two keep a reply out of another page's scripts and images, which need no CORS.
  headers.emplace_back("X-Content-Type-Options", "nosniff");
  headers.emplace_back("Cross-Origin-Resource-Policy", "same-origin");
  if (options_.origins.empty()) return;
  headers.emplace_back("Vary", "Origin");
  const std::string origin = request.header("Origin");
  if (origin.empty() || !lists(lower_case(origin))) return;

  headers.emplace_back("Access-Control-Allow-Origin", origin);
  headers.emplace_back("Access-Control-Expose-Headers", "Retry-After");
  if (options_.credentials) headers.emplace_back("Access-Control-Allow-Credentials", "true");
  if (request.method != "OPTIONS") return;
  headers.emplace_back("Access-Control-Allow-Methods", options_.methods);
  // To a browser, * does not cover Authorization.
  headers.emplace_back("Access-Control-Allow-Headers",
                       options_.headers == "*" ? request.header("Access-Control-Request-Headers") : options_.headers);
  headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  headers.emplace_back("Access-Control-Max-Age", "600");
}

bool OriginPolicy::lists(const std::string& origin) const {
  return std::ranges::contains(options_.origins, "*") || std::ranges::contains(options_.origins, origin);
}

}  // namespace gallop
