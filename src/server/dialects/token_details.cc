#include "server/dialects/token_details.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "server/json_io.h"
#include "server/timings.h"

namespace gallop {

TokenDetails::TokenDetails(const Json& body, const Request& request, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      has_chances_(request.chances.has_value()),
      after_sampling_(has_chances_ && request.chances->after_sampling),
      progress_(request.reports_progress),
      timings_(field<bool>(body, "timings_per_token").value_or(false)) {}

Json TokenDetails::chances(const Update& update) const {
  Json list = Json::array();
  for (const auto& [chosen, best] : update.chances) {
    if (tokenizer_.ends_generation(chosen.token)) continue;
    Json alternatives = Json::array();
    for (const Candidate& candidate : best) alternatives.push_back(chance_json(candidate));
    list.push_back(chance_json(chosen));
    list.back()[after_sampling_ ? "top_probs" : "top_logprobs"] = std::move(alternatives);
  }
  return list;
}

Json TokenDetails::stream_fields(const Update& update) const {
  Json fields = Json::object();
  const bool reply_had_begun = update.stats.reply_tokens > std::ssize(update.tokens);
  if (progress_ && !reply_had_begun) fields["prompt_progress"] = progress_json(update.stats);
  if (!timings_ || (update.tokens.empty() && fields.empty())) return fields;
  fields["timings"] = timings_json(update.stats);
  for (const auto& [token, source] : std::views::zip(update.tokens, update.sources)) {
    fields["token_sources"].push_back(
        {{"id", token},
         {"piece", piece_json(tokenizer_.piece(token))},
         {"source", source == kNotDrafted ? Json() : Json(update.stats.sources[source].name)}});
  }
  return fields;
}

Json TokenDetails::chance_json(const Candidate& candidate) const {
  const std::string_view piece = tokenizer_.piece(candidate.token);
  // JSON has no infinity.
  const float logprob = std::max(candidate.logit, std::numeric_limits<float>::lowest());
  return {{"id", candidate.token},
          {"token", piece},
          {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())},
          {after_sampling_ ? "prob" : "logprob", after_sampling_ ? std::exp(logprob) : logprob}};
}

}  // namespace gallop
