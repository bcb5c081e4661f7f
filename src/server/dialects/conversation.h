#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "chat/chat_request.h"
#include "server/attachments.h"
#include "server/served_model.h"
#include "server/submission.h"

// What the three chat APIs share.
namespace gallop {

struct Conversation {
  Json fields;  // The request's options, as the chat completions API spells them.
  ChatRequest chat;
  Attachments attachments;
};

// The body without its messages and tools.
Json option_fields(const Json& body);
// Reads those options, overlaid by their `extra_params`. The caller adds the messages and the tools.
Conversation begin_conversation(Json fields, const ServedModel& model);
// All but the format, for one choice.
Submission submit_conversation(const Conversation& conversation, const ServedModel& model);

// The length of the prompt, and OpenAI's wording of it.
size_t count_tokens(const Conversation& conversation, const ServedModel& model);
Json input_tokens_json(const Conversation& conversation, const ServedModel& model);

// The text of a part or block of content, or the mark of an image, which the conversation gains. One that cannot be
// read is refused if a person sent it. In a tool's result it becomes a line that says so, since the client would send
// it again with every later turn.
std::string part_text(const Json& part, Role role, Conversation& conversation);
// Reads a string, or a list of parts, whose texts are joined by newlines.
std::string read_content(const Json& content, Role role, Conversation& conversation);
void append_line(std::string& text, std::string_view line);

// The last message if it has this role, or else a new one.
ChatMessage& current_turn(std::vector<ChatMessage>& messages, Role role);
Role role_named(std::string_view name);

// These read what is the same in each API, but for one field's name.
Tool read_tool(const Json& function, std::string_view schema_name);
ToolCall read_call(std::string id, const Json& function, std::string_view arguments_name);
// One of OpenAI's choices: a word, an object with a name in it, or a list of allowed tools, to which it cuts the
// request's tools. `name_of` says what the model calls the tool that an object names.
void read_tool_choice(Conversation& conversation, const std::function<std::string(const Json&)>& name_of);

}  // namespace gallop
