#pragma once

#include <string>

#include "chat/chat_request.h"
#include "chat/chat_template.h"
#include "chat/jinja/text.h"
#include "chat/prompt/template_traits.h"
#include "chat/reply/reply_syntax.h"

namespace gallop {

struct Prompt {
  jinja::Text text;
  ReplyStart start = ReplyStart::kFresh;
  std::string begun_answer;  // What the text ends with, for kMidAnswer.
  bool may_think = true;     // False if the request turned thinking off.
};

Prompt write_prompt(const ChatRequest& request, const ChatTemplate& chat_template, const TemplateTraits& traits);

}  // namespace gallop
