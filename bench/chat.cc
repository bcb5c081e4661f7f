// bench_chat MODEL TEMPLATE TEXT: times what a coding agent's request costs before the model sees it. MODEL is any GGUF
// file with a vocabulary, and the messages are cut from the file TEXT. bench/chat.py runs it.
#include "chat/chat.h"

#include <benchmark/benchmark.h>

#include <fstream>
#include <iostream>
#include <sstream>

namespace gallop {
namespace {

constexpr size_t kToolBytes = 100'000;
constexpr size_t kMessages = 200;

std::string read_file(const char* path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Hands out consecutive parts of a text, each ending at a space.
class Passages {
 public:
  explicit Passages(std::string_view text) : text_(text) {}

  std::string take(size_t size) {
    if (text_.find(' ', position_ + size) == std::string_view::npos) position_ = 0;
    const std::string_view part = text_.substr(position_, text_.find(' ', position_ + size) - position_);
    position_ += part.size();
    return std::string(part);
  }

 private:
  std::string_view text_;
  size_t position_ = 0;
};

ChatRequest agent_request(Passages passages) {
  ChatRequest request{.reasoning = {.preserve = true}};
  for (size_t bytes = 0; bytes < kToolBytes;) {
    Json properties;
    for (const char* type : {"string", "integer", "boolean", "array"}) {
      properties[std::format("some_{}", type)] = {{"type", type}, {"description", passages.take(150)}};
    }
    const Tool& tool = request.tools.emplace_back(
        std::format("tool_{}", request.tools.size()), passages.take(1200),
        Json{{"type", "object"}, {"properties", properties}, {"required", Json::array({"some_string"})}});
    bytes += tool.description.size() + tool.parameters.dump().size();
  }
  request.messages = {{.role = Role::kSystem, .content = passages.take(10'000)}, {.content = passages.take(500)}};
  while (request.messages.size() < kMessages) {
    const Json arguments = {{"some_string", passages.take(400)}, {"some_integer", 3}};
    request.messages.push_back({.role = Role::kAssistant,
                                .content = passages.take(100),
                                .reasoning = passages.take(500),
                                .calls = {{.name = "tool_0", .arguments = arguments.dump()}}});
    request.messages.push_back({.role = Role::kTool, .content = passages.take(2000)});
  }
  return request;
}

void add(const char* name, const auto& work) {
  benchmark::RegisterBenchmark(name, [work](benchmark::State& state) {
    for (auto _ : state) benchmark::DoNotOptimize(work());
  })->Unit(benchmark::kMillisecond);
}

// One long argument, in pieces of about a token.
size_t parse_call(const PreparedChat& prepared, std::string_view reply) {
  ReplyParser parser = prepared.make_parser();
  for (size_t i = 0; i < reply.size(); i += 4) parser.feed(reply.substr(i, 4));
  return parser.finish(ReplyEnd::kEndOfTurn).size();
}

void run(char** paths) {
  const Tokenizer tokenizer{Gguf(paths[0])};
  const Chat chat(read_file(paths[1]), tokenizer, GrammarCompiler(tokenizer));
  const std::string text = read_file(paths[2]);
  const ChatRequest request = agent_request(Passages(text));
  const PreparedChat prepared = chat.prepare(request);
  std::cout << std::format("prompt: {} bytes, {} tokens\n", chat.render(request).size(), prepared.prompt.size());

  add("request/render", [&] { return chat.render(request); });
  add("request/render+tokenise", [&] { return chat.encode(request); });
  add("request/render+tokenise+grammar", [&] { return chat.prepare(request); });
  add("tokenise", [&] { return tokenizer.encode(text); });
  for (const size_t size : {10'000, 1'000'000}) {
    const std::string reply =
        "</think>\n\n<tool_call>\n<function=tool_0>\n<parameter=some_string>\n" + text.substr(0, size);
    add(std::format("parse/{}", std::min(size, text.size())).c_str(),
        [&, reply] { return parse_call(prepared, reply); });
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace gallop

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (argc != 4) throw std::runtime_error("usage: bench_chat MODEL TEMPLATE TEXT");
  gallop::run(argv + 1);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
