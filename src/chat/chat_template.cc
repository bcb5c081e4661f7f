#include "chat/chat_template.h"

#include "base/error.h"
#include "base/text.h"
#include "chat/builtin_templates.h"
#include "chat/image_marks.h"
#include "chat/jinja/from_json.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/parser.h"
#include "chat/jinja/refusal.h"

namespace gallop {
namespace {

constexpr size_t kMaxSourceSize = size_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

ChatTemplate::ChatTemplate(std::string source, const Tokenizer& tokenizer)
    : source_(std::move(source)), tokenizer_(&tokenizer) {
  if (source_.size() > kMaxSourceSize) fail("the chat template is larger than {}", format_bytes(kMaxSourceSize));
  if (source_.starts_with(kByteOrderMark)) source_.erase(0, kByteOrderMark.size());
  if (source_.empty()) source_ = resolve_template("");
  try {
    program_ = jinja::parse(source_);
  } catch (const Error& error) {
    fail("the chat template is invalid: {}", error.what());
  }
}

std::string ChatTemplate::render(const Json& variables) const {
  return std::string(run(jinja::from_json_object(variables)).view());
}

std::vector<Token> ChatTemplate::encode(const Json& variables) const {
  return tokenize(run(jinja::from_json_object(variables)));
}

std::vector<Token> ChatTemplate::tokenize(const jinja::Text& prompt, int images) const {
  std::vector<Token> tokens;
  const auto add = [&](const jinja::Text& text) {
    tokens.append_range(tokenizer_->encode(text.view(), {.quoted = text.quoted()}));
  };
  size_t done = 0;
  while (const auto mark = find_image_mark(prompt.view(), done, images)) {
    add(prompt.extract(prompt.view().substr(done, mark->begin - done)));
    tokens.push_back(image_token(mark->number));
    done = mark->end;
  }
  add(prompt.extract(prompt.view().substr(done)));
  if (tokenizer_->adds_bos() && (tokens.empty() || tokens.front() != tokenizer_->bos())) {
    tokens.insert(tokens.begin(), tokenizer_->bos());
  }
  return tokens;
}

jinja::Text ChatTemplate::run(jinja::Dict variables) const {
  try {
    const jinja::Budget budget;
    variables.set(jinja::Text("bos_token"), jinja::Text(tokenizer_->piece(tokenizer_->bos())));
    variables.set(jinja::Text("eos_token"), jinja::Text(tokenizer_->piece(tokenizer_->eos())));
    return jinja::run(*program_, std::move(variables));
  } catch (const jinja::Refusal& refusal) {
    fail("the chat template refused the conversation: {:.2000}", refusal.what());
  } catch (const Error& error) {
    fail("the chat template failed: {}", error.what());
  }
}

}  // namespace gallop
