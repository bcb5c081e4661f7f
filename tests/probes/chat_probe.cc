// chat_probe MODEL: reads one {"template", "variables": [...]} a line, and prints a list with a result for each set of
// variables: {"text"}, with "ids" too if the request has that key, or else {"error"}.
#include <iostream>

#include "base/error.h"
#include "chat/chat_template.h"

namespace gallop {
namespace {

Json answer(const Json& request, const Tokenizer& tokenizer) {
  std::optional<ChatTemplate> chat;
  Json results = Json::array();
  for (const Json& variables : request["variables"]) {
    Json result;
    try {
      if (!chat) chat.emplace(request["template"].get<std::string>(), tokenizer);
      result["text"] = chat->render(variables);
      if (request.contains("ids")) result["ids"] = chat->encode(variables);
    } catch (const Error& error) {
      result["error"] = error.what();
    }
    results.push_back(std::move(result));
  }
  return results;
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
