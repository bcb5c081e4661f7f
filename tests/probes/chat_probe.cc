// chat_probe MODEL: reads one {"template", "variables": [...]} a line, and prints a list with a result for each set of
// variables: {"text"}, with "ids" too if the request has that key, or else {"error"}.
// With "chats" in place of "variables", each is a ChatRequest. Its result has "description", and "parsed" for a
// "reply".
#include <iostream>

#include "base/error.h"
#include "chat/chat.h"
#include "chat/chat_template.h"

namespace gallop {
namespace {

// Takes OpenAI's shapes.
ChatRequest read_request(const Json& json) {
  static const std::map<std::string, Role> kRoles = {
      {"system", Role::kSystem}, {"user", Role::kUser}, {"assistant", Role::kAssistant}, {"tool", Role::kTool}};
  ChatRequest request{.template_variables = json.value("variables", Json::object()),
                      .add_generation_prompt = json.value("add_generation_prompt", true)};
  for (const Json& item : json["messages"]) {
    ChatMessage& message = request.messages.emplace_back(kRoles.at(item["role"]), item["content"]);
    message.reasoning = item.value("reasoning_content", "");
    message.call_id = item.value("tool_call_id", "");
    for (const Json& call : item.value("tool_calls", Json())) {
      const Json& arguments = call["function"]["arguments"];
      message.calls.emplace_back(call["id"], call["function"]["name"],
                                 arguments.is_string() ? arguments.get<std::string>() : arguments.dump());
    }
  }
  for (const Json& tool : json.value("tools", Json())) {
    request.tools.emplace_back(tool["function"]["name"], tool["function"]["description"],
                               tool["function"]["parameters"]);
  }
  return request;
}

Json parse_reply(const PreparedChat& prepared, const std::string& reply) {
  ReplyParser parser = prepared.make_parser();
  parser.feed(reply);
  parser.finish(ReplyEnd::kEndOfTurn);
  Json calls = Json::array();
  for (const ToolCall& call : parser.message().calls)
    calls.push_back({{"name", call.name}, {"arguments", call.arguments}});
  return {{"content", parser.message().content}, {"reasoning", parser.message().reasoning}, {"calls", calls}};
}

Json try_each(const Json& items, auto work) {
  Json results = Json::array();
  for (const Json& item : items) {
    try {
      results.push_back(work(item));
    } catch (const Error& error) {
      results.push_back({{"error", error.what()}});
    }
  }
  return results;
}

Json answer(const Json& request, const Tokenizer& tokenizer) {
  if (request.contains("chats")) {
    static const GrammarCompiler grammars(tokenizer);
    const Chat chat(request["template"], tokenizer, grammars);
    return try_each(request["chats"], [&](const Json& item) {
      Json result = {{"text", chat.render(read_request(item))}, {"description", chat.description()}};
      if (item.contains("reply")) result["parsed"] = parse_reply(chat.prepare(read_request(item)), item["reply"]);
      return result;
    });
  }
  std::optional<ChatTemplate> chat;
  return try_each(request["variables"], [&](const Json& variables) {
    if (!chat) chat.emplace(request["template"].get<std::string>(), tokenizer);
    Json result = {{"text", chat->render(variables)}};
    if (request.contains("ids")) result["ids"] = chat->encode(variables);
    return result;
  });
}

}  // namespace
}  // namespace gallop

int main(int /*argc*/, char** argv) try {
  using namespace gallop;
  const Tokenizer tokenizer{Gguf(argv[1])};
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(Json::parse(line), tokenizer).dump(-1, ' ', true, Json::error_handler_t::replace) << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
