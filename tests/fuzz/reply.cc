// A model's output, in each format of thoughts and calls. The first two bytes choose the syntax, the end and the cuts.
#include <stdexcept>

#include "chat/reply_laws.h"
#include "chat/tools/arguments.h"
#include "targets.h"

namespace gallop::fuzz {
namespace {

void run_reply(std::string_view input) {
  if (input.size() < 2) return;
  const unsigned number = static_cast<unsigned char>(input[0]) + 256 * static_cast<unsigned char>(input[1]);
  const std::string_view text = input.substr(2);
  const std::string law =
      broken_law(numbered_syntax(number / 2), text, static_cast<ReplyEnd>(number % 2), std::minstd_rand(number));
  if (!law.empty()) throw std::logic_error(law);
  parse_arguments(text);
}

std::vector<std::string> reply_seeds() {
  std::vector<std::string> seeds;
  for (const char* text : {
           "<think>\nHm\n</think>\n\n```\né\n\n<tool_call>\n<function=f>\n<parameter=s>\n1\n</"
           "parameter>\n<parameter=a>\n"
           "[True, {\"k\": -1.5e3}]\n</parameter>\n<parameter=either>\n1\n</parameter>\n</function>\n</tool_call>",
           "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"\\ud83d\\ude00\\n\", \"o\": [null]}}\n</tool_call>",
           R"({"type": "function", "parameters": "{}", "name": "g"})",
           R"(<|python_tag|>f.call(s="a", n="1"))",
       }) {
    for (const char* choice : {"\x02\x00", "\x0A\x00", "\x82\x00", "\xF0\x00"})
      seeds.push_back(std::string(choice, 2) + text);
  }
  return seeds;
}

}  // namespace

const Target kReply = {"reply", run_reply, reply_seeds};

}  // namespace gallop::fuzz
