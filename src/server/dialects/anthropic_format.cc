// The replies of Anthropic's /v1/messages.

#include "server/dialects/block_format.h"
#include "server/dialects/formats.h"
#include "server/json_io.h"
#include "server/timings.h"

namespace gallop {
namespace {

std::string_view messages_error_type(const ApiError& error) {
  switch (error.status()) {
    case 413:
      return "request_too_large";
    case 501:
      return "invalid_request_error";
    case 503:
      return "overloaded_error";
    default:
      return error.status() < 500 ? error.type() : "api_error";
  }
}

class MessagesFormat final : public BlockFormat {
 public:
  explicit MessagesFormat(const ServedModel& model) : BlockFormat("msg_"), model_name_(model.name()) {}

  std::string keep_alive() override {
    emit({{"type", "ping"}});
    return take_emitted();
  }

  std::string failure(const ApiError& error) override { return named_event("error", messages_error(error).body); }

  HttpReply overflow(const ContextOverflow& cause, bool /*streamed*/) override {
    const std::string message =
        std::format("prompt is too long: {} tokens > {} maximum", cause.prompt_tokens, cause.context_size);
    return messages_error(ApiError(400, message));
  }

 private:
  using enum Block::Kind;

  void begin(const Stats& stats) override {
    Json message = envelope(stats);
    message["usage"]["output_tokens"] = 0;
    emit({{"type", "message_start"}, {"message", std::move(message)}});
  }

  void open(const Block& block) override {
    emit({{"type", "content_block_start"}, {"index", block.index}, {"content_block", block_json(block)}});
  }

  void grow(const Block& block, std::string_view text) override {
    if (block.kind == kReasoning) change(block, "thinking_delta", "thinking", text);
    if (block.kind == kText) change(block, "text_delta", "text", text);
    if (block.kind == kCall) change(block, "input_json_delta", "partial_json", text);
  }

  void close(const Block& block) override {
    if (block.kind == kReasoning) change(block, "signature_delta", "signature", "");
    emit({{"type", "content_block_stop"}, {"index", block.index}});
  }

  void end(const Delta& last) override {
    const Stats& stats = last.update.stats;
    emit({{"type", "message_delta"}, {"delta", stop(last)}, {"usage", usage(stats)}, {"timings", timings_json(stats)}});
    emit({{"type", "message_stop"}});
  }

  Json body(const Delta& last) const override {
    Json message = envelope(last.update.stats);
    for (const Block& block : blocks()) {
      // `input` must be an object, and any object would pass for a call that the model had finished.
      if (!block.broken) message["content"].push_back(block_json(block));
    }
    message.update(stop(last));
    message["timings"] = timings_json(last.update.stats);
    return message;
  }

  void change(const Block& block, std::string_view type, std::string_view name, std::string_view text) {
    emit({{"type", "content_block_delta"}, {"index", block.index}, {"delta", {{"type", type}, {name, text}}}});
  }

  Json envelope(const Stats& stats) const {
    return {{"id", id()},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_name_},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage", usage(stats)}};
  }

  static Json block_json(const Block& block) {
    if (block.kind == kReasoning) return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    if (block.kind == kText) return {{"type", "text"}, {"text", block.text}};
    return {{"type", "tool_use"}, {"id", "toolu_" + block.id}, {"name", block.name}, {"input", input(block.text)}};
  }

  // No output of the model is an error. The client tells it what an empty input lacks.
  static Json input(const std::string& arguments) try {
    return arguments.empty() ? Json::object() : parse_object(arguments, "the input");
  } catch (const Error&) {
    return Json::object();
  }

  static Json stop(const Delta& last) {
    if (last.finish == Finish::kStopString) {
      return {{"stop_reason", "stop_sequence"}, {"stop_sequence", last.update.ending->detail}};
    }
    const std::string_view otherwise = last.finish == Finish::kCalls ? "tool_use" : "end_turn";
    return {{"stop_reason", last.finish == Finish::kLength ? "max_tokens" : otherwise}, {"stop_sequence", nullptr}};
  }

  static Json usage(const Stats& stats) {
    return {{"input_tokens", stats.prompt_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", stats.cached_tokens},
            {"output_tokens", stats.reply_tokens}};
  }

  std::string model_name_;
};

}  // namespace

HttpReply messages_error(const ApiError& error) {
  HttpReply reply = error.reply();
  reply.body =
      to_text({{"type", "error"}, {"error", {{"type", messages_error_type(error)}, {"message", error.what()}}}});
  return reply;
}

std::unique_ptr<ReplyFormat> messages_format(const ServedModel& model) {
  return std::make_unique<MessagesFormat>(model);
}

}  // namespace gallop
