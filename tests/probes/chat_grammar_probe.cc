// chat_grammar_probe VOCABULARY: reads one {"schema", "count", "as_call"} a line, and prints a list of random replies
// that the grammar allows. A reply that does not end soon is left out.
#include <iostream>
#include <random>

#include "chat/grammar/reply_grammar.h"
#include "sampling/sampler.h"

namespace gallop {
namespace {

// Favours single bytes, some longer tokens, and ever more those that close things.
std::optional<std::string> random_reply(const Tokenizer& tokenizer, const Guidance& guidance, std::mt19937& random) {
  Sampler sampler({.temperature = 0}, tokenizer, {}, guidance);
  std::vector<float> logits(tokenizer.size());
  std::string text;
  for (int step = 0; step < 2000; ++step) {
    std::ranges::fill(logits, 0);
    for (int i = 0; i < 256; ++i) logits[i] = static_cast<float>(1 + random() % 1000);
    for (int i = 0; i < 30; ++i) logits[random() % logits.size()] = static_cast<float>(random() % 1000);
    for (const char* mark : {"\\", ","}) logits[tokenizer.encode(mark)[0]] = static_cast<float>(random() % 1400);
    for (const char* mark : {"\"", "]", "}", "<|endoftext|>"}) {
      logits[tokenizer.encode(mark)[0]] = static_cast<float>(random() % (1400 + 10 * step));
    }
    const Token token = sampler.sample(logits);
    if (tokenizer.ends_generation(token)) return text;
    text += tokenizer.piece(token);
  }
  return std::nullopt;
}

}  // namespace
}  // namespace gallop

int main(int /*argc*/, char** argv) try {
  using namespace gallop;
  const GrammarCompiler compiler{Tokenizer(Gguf(argv[1]))};
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    const Tool tool = {.name = "f", .parameters = request["schema"]};
    const ReplyShape call = {
        .tools = {&tool, 1}, .format = ToolFormat::kLlamaJson, .choice = {ToolChoice::Mode::kRequired}};
    const Guidance guidance = {
        reply_grammar(compiler, request["as_call"] ? call : ReplyShape{.schema = tool.parameters})};
    std::mt19937 random(1);
    Json replies = Json::array();
    for (int i = 0; i < request["count"]; ++i) {
      if (const auto reply = random_reply(compiler.tokenizer(), guidance, random)) replies.push_back(*reply);
    }
    std::cout << replies.dump(-1, ' ', true) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
