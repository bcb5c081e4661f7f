#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

namespace jinja {
class Dict;
struct Program;
class Text;
}  // namespace jinja

// Turns a conversation into a prompt, as the model's Jinja template says. Immutable, so any thread may use it.
//
// `variables` is an object with `messages`, `add_generation_prompt`, `tools` and whatever else the template reads;
// `bos_token` and `eos_token` are added. A template that fails or refuses the conversation throws an Error.
class ChatTemplate {
 public:
  // An empty source means ChatML. A syntax error throws an Error with its line. The tokenizer must outlive this.
  ChatTemplate(std::string source, const Tokenizer& tokenizer);

  std::string render(const Json& variables) const;
  // The prompt's tokens, with exactly one BOS where the model wants one. A control token spelled inside `variables`
  // stays plain text.
  std::vector<Token> encode(const Json& variables) const;

  // The two halves of encode(), for a caller that says itself which text is quoted.
  jinja::Text run(jinja::Dict variables) const;
  std::vector<Token> tokenize(const jinja::Text& prompt, int images = 0) const;

  const std::string& source() const { return source_; }

 private:
  std::string source_;
  const Tokenizer* tokenizer_;
  std::shared_ptr<const jinja::Program> program_;
};

}  // namespace gallop
