#include "apps/bench/replies.h"

#include <httplib.h>

#include <array>

#include "apps/serve_flags.h"
#include "base/log.h"
#include "chat/chat_template.h"
#include "server/json_io.h"
#include "weights/progress.h"

namespace gallop::bench {
namespace {

constexpr auto kPrompts = std::to_array<std::string_view>({
    "Explain to a curious child why the sea is salty and rivers are not.",
    "Write a Python function that merges overlapping intervals, with a docstring and three tests.",
    R"(Rename `total` to `subtotal` in this code, and print the whole code again.

def invoice(items, tax_rate, discount=0):
    total = 0
    for item in items:
        if item.quantity <= 0:
            raise ValueError(f"bad quantity for {item.name}")
        total += item.quantity * item.unit_price
    total -= min(discount, total)
    tax = round(total * tax_rate, 2)
    return {"net": total, "tax": tax, "gross": total + tax}
)",
});

using Tokens = std::vector<Token>;

struct Replies {
  std::vector<Tokens> prompts, texts;
  std::vector<double> speeds;
  int timed_tokens = 0;
  double ms = 0;
  int steps = 0;
  std::vector<SourceStats> sources;

  void add(int tokens, double reply_ms) {
    speeds.push_back(1000 * (tokens - 1) / reply_ms);
    timed_tokens += tokens - 1;
    ms += reply_ms;
  }
  double speed() const { return 1000 * timed_tokens / ms; }
};

// A new engine each time, since one that has seen a reply can draft it from memory.
Replies run(const BenchOptions& options, std::optional<std::set<DraftSource>> sources, std::string_view label) {
  Progress progress(std::format("measuring replies: {}", label),
                    Progress::Steps(kPrompts.size() * options.reply_tokens));
  EngineOptions chosen = options.serve.engine;
  chosen.draft_sources = std::move(sources);
  log::set_level(log::Level::kWarning);
  Engine engine(chosen);
  const ChatTemplate chat(options.serve.model.chat_template.value_or(engine.info().chat_template), engine.tokenizer());
  Replies replies;
  for (const std::string_view text : kPrompts) {
    const Json messages = Json::array({{{"role", "user"}, {"content", text}}});
    replies.prompts.push_back(chat.encode({{"messages", messages}, {"add_generation_prompt", true}}));
    Generation generation =
        engine.submit({replies.prompts.back(), {.temperature = 0, .ignore_eos = true}, options.reply_tokens});
    Update last;
    for (replies.texts.emplace_back(); !last.ending;) {
      last = generation.next(std::chrono::seconds(1)).value_or(Update());
      replies.texts.back().append_range(last.tokens);
      progress.update((replies.texts.size() - 1) * options.reply_tokens + replies.texts.back().size());
    }
    if (last.ending->reason == StopReason::kFailure) fail("{}", last.ending->detail);
    if (last.stats.reply_tokens < 2) fail("the context is too short for the benchmark's prompts");
    replies.add(last.stats.reply_tokens, last.stats.reply_ms);
    replies.steps += last.stats.steps;
    replies.sources = last.stats.sources;
  }
  log::set_level(log::Level::kInfo);
  return replies;
}

Json answer(const std::string& url, const httplib::Result& result) {
  if (!result) fail("{} does not answer: {}", url, httplib::to_string(result.error()));
  if (result->status != 200) fail("{} answers with status {}", url, result->status);
  return parse_object(result->body, "the answer of " + url);
}

httplib::Client connect(std::string url) {
  if (url.ends_with('/')) url.pop_back();
  httplib::Client client(url);
  if (!client.is_valid()) fail("{} is not the address of a server", url);
  client.set_read_timeout(std::chrono::hours(1));
  return client;
}

// As with Gallop's own figure, the time is the server's, from the first token to the last.
Replies run_elsewhere(const BenchOptions& options, const std::vector<Tokens>& prompts) try {
  Progress progress(std::format("measuring replies: {}", options.against), Progress::Steps(prompts.size()));
  httplib::Client client = connect(options.against);
  Replies replies;
  for (const Tokens& prompt : prompts) {
    const Json request = {
        {"prompt", prompt}, {"n_predict", options.reply_tokens}, {"temperature", 0}, {"ignore_eos", true}};
    const Json timings =
        answer(options.against, client.Post("/completion", request.dump(), "application/json")).at("timings");
    replies.add(timings.at("predicted_n"), timings.at("predicted_ms"));
    progress.update(replies.speeds.size());
  }
  return replies;
} catch (const Json::exception& error) {
  fail("{} does not give llama-server's timings: {}", options.against, error.what());
}

}  // namespace

void expect_server(const std::string& url) { answer(url, connect(url).Get("/health")); }

std::vector<std::string> measure_replies(const BenchOptions& options, Report& report) {
  const Replies plain = run(options, std::set<DraftSource>(), "plain");
  report.push_back(summarise("reply: plain", "tokens/s", plain.speeds, Better::kHigher));
  // With drafts, the prompts' speeds differ for better reasons than noise.
  const double noise = report.back().noise;
  std::vector<std::string> changed;
  const auto add = [&](const std::string& label, const Replies& replies) {
    const std::string name = "reply: " + label;
    report.push_back({name, "tokens/s", replies.speed(), noise, Better::kHigher});
    report.push_back({name + ", gain", "times plain", replies.speed() / plain.speed()});
    report.push_back({name + ", steps", "tokens each", 1.0 * replies.timed_tokens / replies.steps});
    if (replies.texts != plain.texts) changed.push_back(label);
  };

  const Replies all = run(options, options.serve.engine.draft_sources, "all sources");
  for (const SourceStats& source : all.sources) {
    if (all.sources.size() > 1) add(source.name, run(options, std::set{draft_source_named(source.name)}, source.name));
  }
  if (!all.sources.empty()) add("all sources", all);
  if (!options.against.empty()) {
    const double theirs = run_elsewhere(options, plain.prompts).speed();
    report.push_back({"reply: the other server", "tokens/s", theirs});
    report.push_back({"reply: Gallop against it", "times", all.speed() / theirs});
  }
  return changed;
}

}  // namespace gallop::bench
