#include "apps/run.h"

#include <cstdio>
#include <filesystem>
#include <print>

#include "apps/serve_flags.h"
#include "apps/terminal.h"
#include "base/log.h"
#include "base/process.h"
#include "base/stop_signal.h"
#include "base/terminal.h"
#include "base/text.h"
#include "server/http.h"
#include "server/request_fields.h"
#include "server/served_model.h"

namespace gallop {
namespace {

// A model can be talked into writing the escapes that drive a terminal.
std::string harmless(std::string_view text) {
  std::string shown;
  for (const char& c : text) shown += c == '\n' || c == '\t' ? std::string(1, c) : escape_controls({&c, 1});
  return shown;
}

// The answer goes to standard output and all else to standard error, so that a pipe gets the answer alone.
class ReplyPrinter {
 public:
  void print(std::span<const ReplyEvent> events) {
    for (const ReplyEvent& event : events) {
      const bool is_thought = event.kind == ReplyEvent::Kind::kReasoning;
      if (!is_thought && open_line_ == stderr) end_line();
      write(is_thought ? stderr : stdout, event.text);
    }
  }

  void finish(const std::string& summary) {
    end_line();
    write(stderr, summary + "\n");
  }

 private:
  void write(std::FILE* stream, std::string_view text) {
    if (text.empty()) return;
    if (!is_terminal(stream)) {
      std::print(stream, "{}", text);
    } else {
      const bool dim = stream == stderr && !environment_variable("NO_COLOR");
      std::print(stream, "{}{}{}", dim ? "\x1b[2m" : "", harmless(text), dim ? "\x1b[0m" : "");
    }
    std::fflush(stream);
    open_line_ = text.ends_with('\n') ? nullptr : stream;
  }

  void end_line() {
    if (open_line_ != nullptr) write(open_line_, "\n");
  }

  std::FILE* open_line_ = nullptr;
};

// Prints the reply as it comes. Ctrl-C ends it early.
ChatMessage print_reply(const ServedModel& model, const std::vector<ChatMessage>& messages) {
  constexpr std::chrono::milliseconds kInterruptInterval{50};
  ChatRequest chat = model.chat_defaults;
  chat.messages = messages;
  const PreparedChat prepared = model.chat.prepare(chat);
  Request request = read_request(Json::object(), model);
  request.prompt = prepared.prompt;
  request.guidance = prepared.guidance;
  request.spelled_controls = prepared.spelled_tokens;

  Generation generation = model.engine.submit(std::move(request));
  ReplyParser parser = prepared.make_parser();
  ReplyPrinter printer;
  const InterruptTrap interrupt;
  Update last;
  while (!last.ending && !interrupt.sprung()) {
    if (std::optional<Update> update = generation.next(kInterruptInterval)) {
      last = *std::move(update);
      printer.print(parser.feed(last.text, last.thought_was_forced_shut));
    }
  }
  const StopReason reason = last.ending ? last.ending->reason : StopReason::kLength;
  const bool whole = reason == StopReason::kEndOfTurn || reason == StopReason::kStopString;
  printer.print(parser.finish(whole ? ReplyEnd::kEndOfTurn : ReplyEnd::kCutShort));
  printer.finish((whole ? "" : "cut short; ") + last.stats.summary());
  if (reason == StopReason::kFailure) fail("{}", last.ending->detail);
  return parser.message();
}

void converse(const ServedModel& model, const std::vector<ChatMessage>& opening) {
  std::println(stderr, "Chatting with {}. Ctrl-C stops a reply, /clear starts afresh, and /exit or Ctrl-D ends.",
               model.name());
  std::vector<ChatMessage> messages = opening;
  while (const std::optional<std::string> text = read_message("> ")) {
    if (*text == "/exit") return;
    if (*text == "/clear") messages = opening;
    if (*text == "/clear" || text->empty()) continue;
    messages.push_back({Role::kUser, *text});
    try {
      messages.push_back(print_reply(model, messages));
    } catch (const Error& error) {
      messages.pop_back();
      log::error("{}", error.what());
    }
  }
}

std::string read_piped_input() {
  std::string text(kMaxBodyBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stdin));
  if (text.size() > kMaxBodyBytes) fail("the input is larger than the limit of {}", format_bytes(kMaxBodyBytes));
  return as_plain_text(text, "the input");
}

// Nothing if the user is to type.
std::optional<std::string> single_question(const std::optional<std::string>& prompt) {
  if (is_terminal(stdin)) return prompt;
  const std::string start = prompt.value_or(""), input = read_piped_input();
  return start + (start.empty() || input.empty() ? "" : "\n\n") + input;
}

}  // namespace

Flags run_flags(RunOptions& options) {
  Flags flags = {{"-sys --system-prompt", "TEXT", "", "The system prompt", store(options.system_prompt), "Run"}};
  flags.append_range(serve_flags(options.serve));
  for (Flag& flag : flags) {
    if (flag.role != Flag::Role::kLogging) continue;
    flag.apply = [&options, apply = flag.apply](FlagValue value) {
      options.logging_chosen = true;
      apply(value);
    };
  }
  return flags;
}

void run_chat(RunOptions options, const std::string& model, const std::optional<std::string>& prompt) {
  const std::optional<std::string> question = single_question(prompt);
  if (question && question->find_first_not_of(" \t\n") == std::string::npos) fail("the prompt is empty");

  std::error_code ignored;
  const bool on_hub = is_repo_name(model) && !model.ends_with(".gguf") && !std::filesystem::exists(model, ignored);
  options.serve.target.hub.repo = on_hub ? model : "";
  options.serve.target.path = on_hub ? "" : model;
  options.serve.uses_projector = false;
  locate_models(options.serve);
  Engine engine(options.serve.engine);
  const ServedModel served(engine, options.serve.model);
  // The engine warns of each reply that is stopped, and would write over the prompt.
  if (!options.logging_chosen) log::set_level(log::Level::kError);

  std::vector<ChatMessage> messages;
  if (!options.system_prompt.empty()) messages.push_back({Role::kSystem, options.system_prompt});
  if (!question) return converse(served, messages);
  messages.push_back({Role::kUser, *question});
  print_reply(served, messages);
}

}  // namespace gallop
