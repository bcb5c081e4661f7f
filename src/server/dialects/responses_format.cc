// The replies of OpenAI's /v1/responses.

#include <algorithm>
#include <utility>

#include "server/dialects/block_format.h"
#include "server/dialects/formats.h"
#include "server/dialects/string_argument.h"
#include "server/dialects/token_details.h"
#include "server/json_io.h"
#include "server/timings.h"

namespace gallop {
namespace {

class ResponsesFormat final : public BlockFormat {
 public:
  ResponsesFormat(const Json& fields, std::map<std::string, ClientTool> tools, const Submission& submission,
                  const ServedModel& model)
      : BlockFormat("resp_"),
        tokenizer_(model.tokenizer()),
        tools_(std::move(tools)),
        details_(fields, submission.request, model.tokenizer()) {
    const Json* const choice = find_field(fields, "tool_choice");
    envelope_ = {{"id", id()},
                 {"object", "response"},
                 {"created_at", unix_time()},
                 {"status", "in_progress"},
                 {"model", model.name()},
                 {"output", Json::array()},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"parallel_tool_calls", field<bool>(fields, "parallel_tool_calls").value_or(true)},
                 {"tool_choice", choice ? *choice : Json("auto")},
                 {"tools", Json::array()}};
  }

  std::string opening() override {
    send("created", {{"response", envelope_}});
    return keep_alive();
  }

  // Codex's idle timer takes no notice of comments.
  std::string keep_alive() override {
    send("in_progress", {{"response", envelope_}});
    return take_emitted();
  }

  // Codex retries any other code.
  std::string failure(const ApiError& error) override {
    return failed(error.status() == 400 ? "invalid_prompt" : "server_error", error.what());
  }

  HttpReply overflow(const ContextOverflow& cause, bool streamed) override {
    if (!streamed) return ReplyFormat::overflow(cause, streamed);
    std::string text = opening();
    text += failed("context_length_exceeded", cause.what());
    return {.stream = [text](const Send& write) { write(text); }};
  }

 private:
  using enum Block::Kind;

  void note(const Update& update) override {
    unsent_details_ = details_.stream_fields(update);
    if (!unsent_details_.contains("prompt_progress")) return;
    unsent_details_["response"] = envelope_;
    send("in_progress", std::exchange(unsent_details_, Json::object()));
  }

  void open(const Block& block) override {
    custom_input_ = {};
    Json item = item_json(block, "in_progress");
    if (block.kind != kCall) item["content"].clear();
    send("output_item.added", {{"output_index", block.index}, {"item", std::move(item)}});
    if (block.kind == kText) send_about(block, "content_part.added", {{"part", part_json(block)}});
  }

  void grow(const Block& block, std::string_view text) override {
    const std::string added = is_custom(block) ? custom_input_.feed(text) : std::string(text);
    if (!added.empty()) send_text(block, "delta", "delta", added);
  }

  void close(const Block& block) override {
    // Codex runs every item that is done. Arguments that stop short do not parse, but text that does would run.
    if (block.broken && is_custom(block)) return;
    Json item = final_item(block);
    if (block.kind != kCall) {
      send_text(block, "done", "text", block.text);
    } else if (!block.broken) {
      const std::string name = is_custom(block) ? "input" : "arguments";
      send_text(block, "done", name, item[name].get_ref<const std::string&>());
    }
    if (block.kind == kText) send_about(block, "content_part.done", {{"part", part_json(block)}});
    send("output_item.done", {{"output_index", block.index}, {"item", std::move(item)}});
  }

  // Codex takes `response.incomplete` for a broken connection, so only the status tells of a limit.
  void end(const Delta& last) override {
    send("completed", {{"response", body(last)}, {"timings", timings_json(last.update.stats)}});
  }

  Json body(const Delta& last) const override {
    const Stats& stats = last.update.stats;
    Json response = envelope_;
    response["status"] = last.finish == Finish::kLength ? "incomplete" : "completed";
    if (last.finish == Finish::kLength) response["incomplete_details"]["reason"] = "max_output_tokens";
    response["completed_at"] = unix_time();
    int64_t reasoning_tokens = 0;
    for (const Block& block : blocks()) {
      response["output"].push_back(final_item(block));
      if (block.kind == kReasoning) reasoning_tokens += std::ssize(tokenizer_.encode(block.text));
    }
    response["usage"] = {
        {"input_tokens", whole_prompt(stats)},
        {"input_tokens_details", {{"cached_tokens", stats.cached_tokens}}},
        {"output_tokens", stats.reply_tokens},
        {"output_tokens_details", {{"reasoning_tokens", std::min<int64_t>(reasoning_tokens, stats.reply_tokens)}}},
        {"total_tokens", whole_prompt(stats) + stats.reply_tokens}};
    response["timings"] = timings_json(stats);
    return response;
  }

  std::string failed(std::string_view code, std::string_view message) {
    Json response = envelope_;
    response["status"] = "failed";
    response["error"] = {{"code", code}, {"message", message}};
    send("failed", {{"response", std::move(response)}});
    return take_emitted();
  }

  void send(std::string_view type, const Json& fields) {
    Json event = {{"type", std::format("response.{}", type)}, {"sequence_number", sequence_number_++}};
    event.update(fields);
    emit(event);
  }

  void send_about(const Block& block, std::string_view type, Json fields) {
    fields["item_id"] = item_id(block);
    fields["output_index"] = block.index;
    if (block.kind != kCall) fields["content_index"] = 0;
    send(type, fields);
  }

  void send_text(const Block& block, std::string_view stage, std::string_view name, std::string_view text) {
    Json fields = stage == "delta" ? std::exchange(unsent_details_, Json::object()) : Json::object();
    fields[name] = text;
    if (block.kind == kText) fields["logprobs"] = Json::array();
    if (block.kind == kCall && stage == "done") fields["name"] = tool_of(block).name;
    send_about(block, std::format("{}.{}", names(block).text, stage), std::move(fields));
  }

  struct ItemNames {
    std::string_view type, id_prefix, text;
  };

  ItemNames names(const Block& block) const {
    if (block.kind == kReasoning) return {"reasoning", "rs_", "reasoning_text"};
    if (block.kind == kText) return {"message", "msg_", "output_text"};
    if (is_custom(block)) return {"custom_tool_call", "ctc_", "custom_tool_call_input"};
    return {"function_call", "fc_", "function_call_arguments"};
  }

  std::string item_id(const Block& block) const { return std::format("{}{}", names(block).id_prefix, block.id); }

  ClientTool tool_of(const Block& block) const {
    const auto found = tools_.find(block.name);
    return found == tools_.end() ? ClientTool{block.name} : found->second;
  }

  bool is_custom(const Block& block) const { return block.kind == kCall && tool_of(block).custom; }

  Json part_json(const Block& block) const {
    Json part = {{"type", names(block).text}, {"text", block.text}};
    if (block.kind == kText) part.update({{"annotations", Json::array()}, {"logprobs", Json::array()}});
    return part;
  }

  Json final_item(const Block& block) const { return item_json(block, block.broken ? "incomplete" : "completed"); }

  Json item_json(const Block& block, std::string_view status) const {
    Json item = {{"id", item_id(block)}, {"type", names(block).type}, {"status", status}};
    if (block.kind == kReasoning) item["summary"] = Json::array();
    if (block.kind == kText) item["role"] = "assistant";
    if (block.kind != kCall) {
      item["content"].push_back(part_json(block));
      return item;
    }
    const ClientTool tool = tool_of(block);
    item["call_id"] = "call_" + block.id;
    item["name"] = tool.name;
    if (!tool.group.empty()) item["namespace"] = tool.group;
    item[tool.custom ? "input" : "arguments"] = tool.custom ? StringArgument().feed(block.text) : block.text;
    return item;
  }

  const Tokenizer& tokenizer_;
  std::map<std::string, ClientTool> tools_;
  TokenDetails details_;
  Json unsent_details_ = Json::object();
  Json envelope_;
  StringArgument custom_input_;
  int sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<ReplyFormat> responses_format(const Json& fields, std::map<std::string, ClientTool> tools,
                                              const Submission& submission, const ServedModel& model) {
  return std::make_unique<ResponsesFormat>(fields, std::move(tools), submission, model);
}

}  // namespace gallop
