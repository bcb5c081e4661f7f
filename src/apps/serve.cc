#include "apps/serve.h"

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "base/stop_signal.h"
#include "base/text.h"
#include "base/version.h"
#include "server/api.h"
#include "server/gate.h"
#include "server/http.h"
#include "weights/locate.h"

namespace gallop {
namespace {

// How long a connection may take, after its request has been ended, to send the last words.
constexpr std::chrono::seconds kLastWords{2};

void check(const ServeOptions& options) {
  if (options.target.path.empty() && options.target.hub.repo.empty()) {
    fail("no model: name one with -m FILE or -hf OWNER/REPO, or see gallop --help");
  }
  if (!options.target.path.empty() && !options.target.hub.repo.empty()) fail("give -m or -hf, not both");
  if (!options.target.hub.file.empty() && options.target.hub.repo.empty()) fail("-hff needs a repository from -hf");
  if (!options.draft.path.empty() && !options.draft.hub.repo.empty()) fail("give -md or -hfd, not both");
}

// Best first.
std::vector<Companion> wanted_companions(const std::optional<std::set<DraftSource>>& sources) {
  const auto asks = [&](DraftSource source) { return !sources || sources->contains(source); };
  std::vector<Companion> kinds;
  if (asks(DraftSource::kMtp)) kinds.push_back(Companion::kMtp);
  if (asks(DraftSource::kDspark)) kinds.push_back(Companion::kDspark);
  if (asks(DraftSource::kDflash) || asks(DraftSource::kDflash2)) kinds.push_back(Companion::kDflash);
  if (asks(DraftSource::kEagle3)) kinds.push_back(Companion::kEagle3);
  return kinds;
}

std::string default_name(const ModelSource& source) {
  if (!source.hub.repo.empty()) return source.hub.repo;
  const std::filesystem::path path = std::filesystem::absolute(source.path).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

bool is_private(const std::string& host) {
  const bool loopback_number = host.starts_with("127.") && host.find_first_not_of("0123456789.") == host.npos;
  return loopback_number || host == "localhost" || host == "::1" || is_socket_path(host);
}

void warn_if_open(const ServeOptions& options) {
  if (!options.gate.keys.empty()) return;
  for (const std::string& host : options.http.hosts) {
    if (!is_private(host)) log::warning("anyone who can reach {} may use this server; --api-key stops that", host);
  }
  if (std::ranges::contains(options.gate.cors.origins, "*")) {
    log::warning("any web page that you visit may use this server; name origins in --cors-origins, or set --api-key");
  }
}

void announce(const std::string& url, const ServeOptions& options) {
  const std::string& host = options.http.hosts.front();
  const std::string scheme = options.http.tls_key.empty() ? "http" : "https";
  const std::string target = is_socket_path(host) ? std::format("--unix-socket {} {}://localhost", host, scheme) : url;
  log::info("ready at {}{}; try this:", url, options.gate.prefix);
  log::info(
      R"(curl -N {}{}/v1/chat/completions{} -d '{{"messages":[{{"role":"user","content":"Hello"}}],"stream":true}}')",
      target, options.gate.prefix, options.gate.keys.empty() ? "" : R"( -H "Authorization: Bearer $KEY")");
}

}  // namespace

void locate_models(ServeOptions& options) {
  check(options);
  ModelSource target = options.target, draft = options.draft;
  EngineOptions& engine = options.engine;
  draft.hub.drafters = wanted_companions(engine.draft_sources);
  // A companion is a large download, so it must be asked for.
  if (engine.draft_sources && draft.path.empty() && draft.hub.repo.empty()) target.hub.drafters = draft.hub.drafters;
  target.hub.wants_projector = options.uses_projector && engine.images.projector.empty();
  const Fetched found = target.hub.repo.empty() ? Fetched{local_model(target.path)} : fetch_model(target.hub);
  engine.model = found.model;
  engine.draft_model = found.drafter;
  engine.images.is_optional = engine.images.projector.empty();
  if (engine.images.is_optional || !options.uses_projector) engine.images.projector = found.projector;
  if (!draft.hub.repo.empty()) engine.draft_model = fetch_drafter(draft.hub);
  if (!draft.path.empty()) engine.draft_model = local_model(draft.path);

  if (!options.unified_context && engine.slot_context == 0) engine.slot_context = engine.context_size / engine.slots;
  if (options.model.names.empty()) options.model.names = {default_name(options.target)};
  options.model.path = engine.model.string();
  options.model.slots = engine.slots;
  adopt_recommended_sampling(Gguf(engine.model, engine.metadata), options.flagged_sampling,
                             options.model.defaults.sampling);
}

void run_serve(ServeOptions options) {
  check(options);  // Before the port opens.
  // A load cannot be interrupted, and leaves nothing behind that a restart would trip over.
  exit_on_stop_signal();

  std::optional<Engine> engine;  // Declared first, to outlive the threads that use it.
  Api api;
  Gate gate(options.gate, [&api](const HttpRequest& request) { return api.handle(request); });
  HttpServer http(options.http, [&gate](const HttpRequest& request) { return gate.handle(request); });
  log::info("gallop {} is listening on {}", version(), join(http.urls(), " and "));
  warn_if_open(options);

  locate_models(options);
  engine.emplace(options.engine);
  api.open(*engine, options.model);

  await_stop_signal([&] { announce(http.urls().front(), options); });
  log::info("shutting down, after at most {} s for the requests under way; a second signal ends them at once",
            options.drain_seconds);
  api.drain(std::chrono::seconds(options.drain_seconds));
  if (!http.close(kLastWords)) {
    log::warning("leaving clients that neither send nor read");
    exit_at_once();
  }
}

}  // namespace gallop
