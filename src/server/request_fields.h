#pragma once

#include <vector>

#include "base/json.h"
#include "engine/request.h"
#include "server/options.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Reads the fields that every dialect shares, which is all of a Request but its prompt. Refuses those that would change
// the answer and that we cannot honour; ignores unknown ones.
Request read_request(const Json& body, const RequestDefaults& defaults, const Tokenizer& tokenizer);

// The same fields, as a request would spell them.
Json settings_json(const Request& request);

// Reads text, or an array that mixes texts and token ids. `options.add_special` applies to a text that comes first.
std::vector<Token> read_tokens(const Json& value, std::string_view name, const Tokenizer& tokenizer,
                               EncodeOptions options);

// The `prompt` of a completion.
std::vector<Token> read_prompt(const Json& body, const Tokenizer& tokenizer);

}  // namespace gallop
