// A chat template, run on a small conversation.
#include <ranges>

#include "chat/jinja/from_json.h"
#include "chat/jinja/interpreter.h"
#include "chat/jinja/parser.h"
#include "targets.h"

namespace gallop::fuzz {
namespace {

// With the full budget, each endless loop would take the time of thousands of inputs.
constexpr size_t kFuzzSteps = 200'000;

void run_jinja(std::string_view input) {
  static const jinja::Dict variables = jinja::from_json_object(Json::parse(R"({"add_generation_prompt": true,
      "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "", "tool_calls": [
        {"function": {"name": "f", "arguments": {"n": 1.5}}}]}, {"role": "tool", "content": "1"}],
      "tools": [{"name": "f"}], "s": " Héllo, \"ß\"\n", "odd": "\u0000\u2028", "xs": [3, 1, 2], "nil": null,
      "d": {"b": 1, "A": [true, null]}, "rows": [{"n": "b", "v": 2, "o": {"k": 1}}, {"n": "A", "v": 0}]})"));
  const auto program = jinja::parse(input);
  const jinja::Budget budget(kFuzzSteps);
  jinja::run(*program, variables);
}

std::vector<std::string> jinja_seeds() {
  std::vector<std::string> seeds = {read_file(GALLOP_ROOT "/tests/fixtures/templates/qwen3.8.jinja")};
  const std::string snippets = read_file(GALLOP_ROOT "/tests/e2e/jinja_snippets.txt");
  for (const auto line : std::views::split(snippets, '\n')) {
    std::string seed(line.begin(), line.end());
    if (seed.contains('{') && try_input(kJinja, seed)) seeds.push_back(std::move(seed));
  }
  return seeds;
}

}  // namespace

const Target kJinja = {"jinja", run_jinja, jinja_seeds};

}  // namespace gallop::fuzz
