#include "chat/builtin_templates.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace gallop {
namespace {

struct BuiltinTemplate {
  std::string_view name;
  std::string_view source;
};

constexpr auto kBuiltinTemplates = std::to_array<BuiltinTemplate>({
    {"chatml",
     "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content or '' }}<|im_end|>\n{% endfor %}"
     "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"},
    {"command-r",
     "{% for message in messages %}<|START_OF_TURN_TOKEN|>"
     "{{ {'system': '<|SYSTEM_TOKEN|>', 'user': '<|USER_TOKEN|>'}.get(message.role, '<|CHATBOT_TOKEN|>') }}"
     "{{ message.content | trim }}<|END_OF_TURN_TOKEN|>{% endfor %}"
     "{% if add_generation_prompt %}<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>{% endif %}"},
    {"llama3",
     "{% for message in messages %}<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n"
     "{{ message.content | trim }}<|eot_id|>{% endfor %}"
     "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"},
    {"mistral-v7",
     "{% for message in messages %}{% if message.role == 'system' %}[SYSTEM_PROMPT] {{ message.content }}"
     "[/SYSTEM_PROMPT]{% elif message.role == 'user' %}[INST] {{ message.content }}[/INST]"
     "{% else %}{{ ' ' + message.content + eos_token }}{% endif %}{% endfor %}"},
    {"zephyr",
     "{% for message in messages %}<|{{ message.role }}|>\n{{ message.content + eos_token }}\n{% endfor %}"
     "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"},
});

bool looks_like_name(std::string_view source) {
  return std::ranges::all_of(source,
                             [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_' || c == '.'; });
}

}  // namespace

std::vector<std::string_view> builtin_template_names() {
  return {std::from_range, kBuiltinTemplates | std::views::transform(&BuiltinTemplate::name)};
}

std::string resolve_template(std::string source) {
  if (!looks_like_name(source)) return source;
  const auto* found = std::ranges::find(kBuiltinTemplates, source.empty() ? "chatml" : source, &BuiltinTemplate::name);
  if (found == kBuiltinTemplates.end()) {
    fail("there is no built-in chat template named '{:.100}'; use one of {}, or --chat-template-file", source,
         join(builtin_template_names(), ", "));
  }
  return std::string(found->source);
}

}  // namespace gallop
