#pragma once

#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reply/reply_parser.h"
#include "chat/reply/reply_syntax.h"
#include "tokenizer/unicode.h"

// What holds for every reply, however damaged. The property test and the fuzzer share it.

namespace gallop {

inline const Signatures& sample_signatures() {
  static const Signatures signatures = read_signatures(std::vector<Tool>{
      {.name = "f", .parameters = Json::parse(R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
          "b": {"type": "boolean"}, "a": {"type": "array"}, "o": {"type": "object"},
          "maybe": {"type": ["string", "null"]}, "either": {"anyOf": [{"type": "string"}, {"type": "integer"}]}}})")},
      {.name = "g"}});
  return signatures;
}

// Each number stands for some syntax.
inline std::shared_ptr<const ReplySyntax> numbered_syntax(unsigned number) {
  const auto take = [&](unsigned count) { return std::exchange(number, number / count) % count; };
  return std::make_shared<ReplySyntax>(ReplySyntax{
      .thought = take(4) == 0 ? ThoughtTags() : ThoughtTags("<think>", "</think>"),
      .start = static_cast<ReplyStart>(take(5)),
      .reasoning_format = static_cast<ReasoningFormat>(take(3)),
      .tool_format = static_cast<ToolFormat>(take(3)),
      .tools = take(8) == 7 ? Signatures() : sample_signatures(),
  });
}

// Joins events as a client does.
struct StreamedReply {
  void take(const std::vector<ReplyEvent>& events) {
    using enum ReplyEvent::Kind;
    for (const auto& [kind, text, call] : events) {
      if (text.empty() != (kind == kCallEnd)) fault = "an event is empty";
      if (!text.empty() && !(first_character(text).valid() && first_run(text) == text)) fault = "an event is not UTF-8";
      if (kind == kReasoning) message.reasoning += text;
      if (kind == kContent) message.content += text;
      if (kind == kCallStart) {
        message.calls.push_back({.name = text});
        ended.push_back(false);
      }
      if ((kind == kArguments || kind == kCallEnd) && !in_call) {
        fault = "a call's event is outside it";
        return;
      }
      if (kind >= kCallStart && call + 1 != std::ssize(ended)) fault = "a call has the wrong number";
      if (kind == kArguments) message.calls.back().arguments += text;
      if (kind == kCallEnd) ended.back() = true;
      in_call = kind == kCallStart || kind == kArguments;
    }
  }

  ChatMessage message{.role = Role::kAssistant};
  std::vector<bool> ended;
  bool in_call = false;
  std::string fault;
};

inline bool is_json_object(std::string_view text) {
  constexpr int kNumberOverflow = 406;  // Valid JSON, though this library refuses it.
  try {
    return Json::parse(text).is_object();
  } catch (const Json::exception& error) {
    return error.id == kNumberOverflow && text.ends_with('}');
  }
}

// The first law that the parser breaks on this text, whole or cut at random, or else nothing.
inline std::string broken_law(const std::shared_ptr<const ReplySyntax>& syntax, std::string_view text, ReplyEnd end,
                              std::minstd_rand random) {
  const bool forced_shut = random() % 2 == 0;
  ReplyParser whole(syntax);
  whole.feed(text, forced_shut);
  whole.finish(end);

  for (const size_t longest : {1, 12}) {
    ReplyParser parser(syntax);
    StreamedReply streamed;
    for (size_t done = 0, size = 0; done < text.size(); done += size) {
      size = 1 + random() % longest;
      streamed.take(parser.feed(text.substr(done, size), forced_shut));
    }
    streamed.take(parser.finish(end));
    if (!streamed.fault.empty()) return streamed.fault;
    if (streamed.message != whole.message() || parser.outcome() != whole.outcome()) return "the cuts changed the reply";
    for (size_t i = 0; i < streamed.ended.size(); ++i) {
      const std::string& arguments = streamed.message.calls[i].arguments;
      if (streamed.ended[i] && !is_json_object(arguments)) return "a whole call's arguments are not an object";
      if (!streamed.ended[i] && Json::accept(arguments)) return "a broken call looks whole";
      if (!streamed.ended[i] && parser.outcome() != ReplyOutcome::kBrokenCall) return "a broken call is not reported";
    }
  }
  return {};
}

}  // namespace gallop
