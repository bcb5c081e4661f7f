#include "apps/serve.h"

#include <optional>

#include "base/log.h"
#include "base/stop_signal.h"
#include "base/version.h"
#include "server/api.h"
#include "server/gate.h"
#include "server/http.h"
#include "weights/locate.h"

namespace gallop {
namespace {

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
  return (path.has_filename() ? path : path.parent_path()).filename();
}

void announce(const std::string& url, bool needs_key) {
  log::info("ready at {}; try this:", url);
  log::info(
      R"(curl -N {}/v1/chat/completions{} -d '{{"messages":[{{"role":"user","content":"Hello"}}],"stream":true}}')",
      url, needs_key ? R"( -H "Authorization: Bearer $KEY")" : "");
}

}  // namespace

void locate_models(ServeOptions& options) {
  check(options);
  ModelSource target = options.target, draft = options.draft;
  EngineOptions& engine = options.engine;
  draft.hub.drafters = wanted_companions(engine.draft_sources);
  // A companion is a large download, so it must be asked for.
  if (engine.draft_sources && draft.path.empty() && draft.hub.repo.empty()) target.hub.drafters = draft.hub.drafters;
  const Fetched found = target.hub.repo.empty() ? Fetched{local_model(target.path)} : fetch_model(target.hub);
  engine.model = found.model;
  engine.draft_model = found.drafter;
  if (!draft.hub.repo.empty()) engine.draft_model = fetch_drafter(draft.hub);
  if (!draft.path.empty()) engine.draft_model = local_model(draft.path);
}

void run_serve(ServeOptions options) {
  check(options);  // Before the port opens.
  // A load cannot be interrupted, and leaves nothing behind that a restart would trip over.
  exit_on_stop_signal();

  std::optional<Engine> engine;  // Declared first, to outlive the threads that use it.
  Api api;
  const Gate gate({.keys = options.api_keys}, [&api](const HttpRequest& request) { return api.handle(request); });
  const HttpServer http(options.host, options.port,
                        [&gate](const HttpRequest& request) { return gate.handle(request); });
  log::info("gallop {} is listening on {}", version(), http.url());

  locate_models(options);
  engine.emplace(options.engine);
  if (options.model.names.empty()) options.model.names = {default_name(options.target)};
  options.model.path = options.engine.model;
  options.model.endpoints.metrics = options.metrics;
  options.model.slots = options.engine.slots;
  api.open(*engine, std::move(options.model));

  await_stop_signal([&] { announce(http.url(), !options.api_keys.empty()); });
  log::info("shutting down");
  api.drain(std::chrono::seconds(10));
}

}  // namespace gallop
