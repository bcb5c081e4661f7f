#include "server/metrics.h"

#include <algorithm>
#include <format>
#include <functional>
#include <ranges>

#include "server/timings.h"

namespace gallop {
namespace {

std::string heading(std::string_view name, std::string_view help) {
  const bool only_rises = name.ends_with("_total") || name.ends_with("_max");
  return std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, only_rises ? "counter" : "gauge");
}

std::string single(std::string_view name, std::string_view help, double value) {
  return heading(name, help) + std::format("{} {}\n", name, value);
}

template <class Rows, class Count>
std::string labelled(std::string_view name, std::string_view help, std::string_view label, const Rows& rows,
                     Count count) {
  std::string text = heading(name, help);
  for (const auto& [key, row] : rows)
    text += std::format("{}{{{}=\"{}\"}} {}\n", name, label, key, std::invoke(count, row));
  return text;
}

}  // namespace

void Metrics::add(const Stats& stats) {
  const std::lock_guard lock(mutex_);
  prompt_tokens_ += stats.prompt_tokens;
  cached_tokens_ += stats.cached_tokens;
  prompt_seconds_ += stats.prompt_ms / 1000;
  reply_tokens_ += stats.reply_tokens;
  reply_seconds_ += stats.reply_ms / 1000;
  steps_ += stats.steps;
  stepped_tokens_ += std::max(stats.reply_tokens - 1, 0);
  if (stats.reply_ms > 0) plain_seconds_ += stats.speedup() * stats.reply_ms / 1000;
  longest_context_ = std::max<double>(longest_context_, stats.cached_tokens + stats.prompt_tokens + stats.reply_tokens);
  const auto count = [](Drafts& total, const auto& added) {
    total.drafted += added.drafted;
    total.accepted += added.accepted;
  };
  for (const SourceStats& source : stats.sources) count(by_source_[source.name], source);
  for (int position = 0; const PositionStats& each : stats.positions) count(by_position_[position++], each);
}

std::string Metrics::text(const Activity& activity) const {
  const std::lock_guard lock(mutex_);
  const auto total = [&](double Drafts::* count) {
    return std::ranges::fold_left(by_source_ | std::views::values | std::views::transform(count), 0.0, std::plus());
  };
  const auto passes = static_cast<double>(activity.passes);
  return single("llamacpp:prompt_tokens_total", "Prompt tokens computed", prompt_tokens_) +
         single("llamacpp:prompt_tokens_cached_total", "Prompt tokens reused", cached_tokens_) +
         single("llamacpp:prompt_seconds_total", "Time up to the first tokens of replies", prompt_seconds_) +
         single("llamacpp:prompt_tokens_seconds", "Prompt tokens a second", ratio(prompt_tokens_, prompt_seconds_)) +
         single("llamacpp:tokens_predicted_total", "Reply tokens", reply_tokens_) +
         single("llamacpp:tokens_predicted_seconds_total", "Time after the first tokens of replies", reply_seconds_) +
         single("llamacpp:predicted_tokens_seconds", "Reply tokens a second", ratio(stepped_tokens_, reply_seconds_)) +
         single("llamacpp:n_tokens_max", "The longest prompt with its reply", longest_context_) +
         single("llamacpp:n_decode_total", "Passes of the model", passes) +
         single("llamacpp:n_busy_slots_per_decode", "Requests running during a pass, on average",
                ratio(static_cast<double>(activity.busy_slots), passes)) +
         single("llamacpp:requests_processing", "Requests running", activity.running) +
         single("llamacpp:requests_deferred", "Requests waiting", activity.waiting) +
         single("llamacpp:spec_decode_num_draft_tokens_total", "Drafts checked", total(&Drafts::drafted)) +
         single("llamacpp:spec_decode_num_accepted_tokens_total", "Drafts accepted", total(&Drafts::accepted)) +
         single("llamacpp:spec_decode_num_drafts_total", "Steps that checked drafts",
                by_position_.empty() ? 0 : by_position_.at(0).drafted) +
         labelled("llamacpp:spec_decode_num_accepted_tokens_per_pos_total", "Steps that accepted a draft at a position",
                  "position", by_position_, &Drafts::accepted) +
         labelled("gallop:drafted_steps_per_pos_total", "Steps that checked a draft at a position", "position",
                  by_position_, &Drafts::drafted) +
         labelled("gallop:draft_tokens_total", "Drafts checked", "source", by_source_, &Drafts::drafted) +
         labelled("gallop:accepted_tokens_total", "Drafts accepted", "source", by_source_, &Drafts::accepted) +
         labelled("gallop:pass_seconds", "What a pass of so many tokens costs now", "tokens",
                  std::views::zip(kShownWidths, activity.pass_ms), [](double ms) { return ms / 1000; }) +
         single("gallop:steps_total", "Steps of replies, after their first tokens", steps_) +
         single("gallop:tokens_per_step", "Tokens that a step gives, on average", ratio(stepped_tokens_, steps_, 1)) +
         single("gallop:plain_seconds_total", "Time that replies would have taken without drafts", plain_seconds_) +
         single("gallop:speedup", "Speed against plain decoding", ratio(plain_seconds_, reply_seconds_, 1));
}

}  // namespace gallop
