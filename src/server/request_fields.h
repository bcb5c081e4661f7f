#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/served_model.h"
#include "server/submission.h"

// The fields that every dialect shares. A bad one throws an Error that names it.
namespace gallop {

// All of a Request but its prompt and its guidance. Refuses fields that would change the answer and that we cannot
// honour; ignores unknown ones.
Request read_request(const Json& body, const ServedModel& model);
// Asks for log-probabilities, with as many alternatives as the field `count_name` says.
ChancesWanted read_chances(const Json& body, std::string_view count_name);
Delivery read_delivery(const Json& body, const ServedModel& model);

// At most one is set.
struct Constraint {
  std::optional<Json> schema;
  std::string grammar;
};

// From `response_format`, `json_schema` and `grammar`, or else from the flags.
Constraint read_constraint(const Json& body, const ServedModel& model);
// The same, compiled for a reply that is not a chat's.
Guidance read_guidance(const Json& body, const ServedModel& model);

// All but the format, for prompts that are not a chat's.
Submission submit_prompts(const Json& body, std::vector<std::vector<Token>> prompts, const ServedModel& model);

// `n`.
int read_choice_count(const Json& body);

// Settings, as a request would spell them.
Json settings_json(const SamplingParams& params, std::optional<int> max_tokens);
Json settings_json(const Request& request, const Tokenizer& tokenizer);

// Reads text, or an array that mixes texts and token ids. `options.add_special` applies to a text that comes first.
std::vector<Token> read_tokens(const Json& value, std::string_view name, const Tokenizer& tokenizer,
                               EncodeOptions options);

// The `prompt` of a completion, which may list several.
std::vector<std::vector<Token>> read_prompts(const Json& body, const Tokenizer& tokenizer);

}  // namespace gallop
