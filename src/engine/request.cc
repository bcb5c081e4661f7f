#include "engine/request.h"

#include <algorithm>
#include <ranges>

namespace gallop {
namespace {

int total(const std::vector<SourceStats>& sources, int SourceStats::* count) {
  return std::ranges::fold_left(sources | std::views::transform(count), 0, std::plus());
}

}  // namespace

bool Request::stops_in_thought() const {
  const ThoughtRules& thought = guidance.thought;
  return !thought.is_apart ||
         std::ranges::any_of(stop, [&](const std::string& text) { return text.contains(thought.close_tag); });
}

void Stats::count_step_with_drafts(int depth) {
  if (std::ssize(positions) < depth) positions.resize(depth);
  for (PositionStats& position : positions | std::views::take(depth)) ++position.drafted;
}

int Stats::drafted() const { return total(sources, &SourceStats::drafted); }
int Stats::accepted() const { return total(sources, &SourceStats::accepted); }
double Stats::tokens_per_step() const { return steps > 0 ? (reply_tokens - 1.0) / steps : 1; }
double Stats::speedup() const { return steps > 0 ? (reply_tokens - 1) * plain_step_ms / reply_ms : 1; }

std::string Stats::summary() const {
  std::string line;
  if (!sources.empty() && steps > 0) {
    line = std::format("{:.1f}x plain speed, {:.1f} tokens a step, {}% of the reply from drafts; ", speedup(),
                       tokens_per_step(), 100 * accepted() / reply_tokens);
  }
  const auto pace = [](int tokens, double ms) {
    return tokens > 0 && ms > 0 ? std::format(" at {:.1f} a second", 1000 * tokens / ms) : "";
  };
  return line + std::format("reply {} tokens{}; prompt {} tokens{}, and {} cached", reply_tokens,
                            pace(reply_tokens - 1, reply_ms), prompt_tokens, pace(prompt_tokens, prompt_ms),
                            cached_tokens);
}

void Update::append(const Update& later) {
  tokens.append_range(later.tokens);
  sources.append_range(later.sources);
  chances.append_range(later.chances);
  text += later.text;
  stats = later.stats;
  ending = later.ending;
  thought_was_forced_shut = later.thought_was_forced_shut;
}

void Update::clear() {
  tokens.clear();
  sources.clear();
  chances.clear();
  text.clear();
}

}  // namespace gallop
