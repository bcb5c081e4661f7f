#include "chat/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/parser.h"
#include "chat/jinja/refusal.h"

namespace gallop {
namespace {

constexpr size_t kMaxSourceSize = size_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content or '' }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// Some templates build a control token around the role, as in '<|' + role + '|>', so the usual roles are not quoted.
bool is_usual_role(std::string_view key, const Json& value) {
  constexpr std::string_view kRoles[] = {"system", "developer", "user", "assistant", "tool"};
  return key == "role" && value.is_string() && std::ranges::contains(kRoles, value.get_ref<const std::string&>());
}

jinja::Value to_value(const Json& json);

jinja::Dict to_dict(const Json& object) {
  jinja::Dict dict;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    dict.set(jinja::Text(key, /*quoted=*/true),
             is_usual_role(key, value) ? jinja::Text(value.get<std::string>()) : to_value(value));
  }
  return dict;
}

jinja::Value to_value(const Json& json) {
  const jinja::Budget::Level level;
  if (json.is_string()) return jinja::Text(json.get_ref<const std::string&>(), /*quoted=*/true);
  if (json.is_object()) return to_dict(json);
  if (json.is_array()) {
    jinja::List list;
    for (const Json& item : json) list.items.push_back(to_value(item));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return jinja::Integer{json.get<uint64_t>()};
  if (json.is_number_integer()) return jinja::Integer{json.get<int64_t>()};
  if (json.is_number_float()) return json.get<double>();
  return jinja::None();
}

}  // namespace

ChatTemplate::ChatTemplate(std::string source, const Tokenizer& tokenizer)
    : source_(std::move(source)), tokenizer_(&tokenizer) {
  if (source_.size() > kMaxSourceSize) fail("the chat template is larger than {}", format_bytes(kMaxSourceSize));
  if (source_.starts_with(kByteOrderMark)) source_.erase(0, kByteOrderMark.size());
  if (source_.empty()) source_ = kChatMl;
  try {
    program_ = jinja::parse(source_);
  } catch (const Error& error) {
    fail("the chat template is invalid: {}", error.what());
  }
}

std::string ChatTemplate::render(const Json& variables) const { return std::string(run(variables).view()); }

std::vector<Token> ChatTemplate::encode(const Json& variables) const {
  const jinja::Text prompt = run(variables);
  std::vector<Token> tokens = tokenizer_->encode(prompt.view(), {.quoted = prompt.quoted()});
  if (tokenizer_->adds_bos() && (tokens.empty() || tokens.front() != tokenizer_->bos())) {
    tokens.insert(tokens.begin(), tokenizer_->bos());
  }
  return tokens;
}

jinja::Text ChatTemplate::run(const Json& variables) const {
  if (!variables.is_object()) fail("the chat template's variables must be an object");
  try {
    const jinja::Budget budget;
    jinja::Dict values = to_dict(variables);
    values.set(jinja::Text("bos_token"), jinja::Text(tokenizer_->piece(tokenizer_->bos())));
    values.set(jinja::Text("eos_token"), jinja::Text(tokenizer_->piece(tokenizer_->eos())));
    return jinja::run(*program_, std::move(values));
  } catch (const jinja::Refusal& refusal) {
    fail("the chat template refused the conversation: {:.2000}", refusal.what());
  } catch (const Error& error) {
    fail("the chat template failed: {}", error.what());
  }
}

}  // namespace gallop
