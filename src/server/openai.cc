// OpenAI's /v1/completions and /v1/chat/completions.

#include <random>

#include "server/conversation.h"
#include "server/dialect.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return std::format("{}-{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string_view finish_reason(const Ending& ending) {
  return ending.reason == StopReason::kLength ? "length" : "stop";
}

Json usage_json(const Stats& stats) {
  const int prompt = stats.cached_tokens + stats.prompt_tokens;
  return {{"prompt_tokens", prompt},
          {"completion_tokens", stats.reply_tokens},
          {"total_tokens", prompt + stats.reply_tokens},
          {"prompt_tokens_details", {{"cached_tokens", stats.cached_tokens}}}};
}

// The two APIs differ in their names, and in how a choice holds its text.
struct Flavour {
  std::string_view id_prefix;
  std::string_view whole_object;
  std::string_view chunk_object;
  Json (*whole_choice)(std::string_view text);
  Json (*chunk_choice)(std::string_view text);
  Json (*opening_choice)();  // May be null.
};

Json text_choice(std::string_view text) { return {{"text", text}, {"logprobs", nullptr}}; }

constexpr Flavour kCompletion = {"cmpl", "text_completion", "text_completion", text_choice, text_choice, nullptr};

constexpr Flavour kChat = {
    "chatcmpl",
    "chat.completion",
    "chat.completion.chunk",
    [](std::string_view text) { return Json{{"message", {{"role", "assistant"}, {"content", text}}}}; },
    [](std::string_view text) { return Json{{"delta", text.empty() ? Json::object() : Json{{"content", text}}}}; },
    [] { return Json{{"delta", {{"role", "assistant"}, {"content", nullptr}}}}; },
};

class OpenAiFormat : public ReplyFormat {
 public:
  OpenAiFormat(const Flavour& flavour, const Json& body, const ServedModel& model)
      : flavour_(flavour),
        header_({{"id", random_id(flavour.id_prefix)},
                 {"object", flavour.chunk_object},
                 {"created", unix_time()},
                 {"model", model.name()},
                 {"system_fingerprint", build_info()},
                 {"choices", Json::array()}}),
        timings_per_token_(field<bool>(body, "timings_per_token").value_or(false)) {
    if (const Json* options = find_field(body, "stream_options")) {
      include_usage_ = field<bool>(as_object(*options, "stream_options"), "include_usage").value_or(false);
    }
  }

  Json whole(const Update& reply) const override {
    Json json = with_choice(flavour_.whole_choice(reply.text), finish_reason(*reply.ending));
    json["object"] = flavour_.whole_object;
    json["usage"] = usage_json(reply.stats);
    json["timings"] = timings_json(reply.stats);
    return json;
  }

  std::string opening() const override {
    return flavour_.opening_choice ? data_event(to_text(with_choice(flavour_.opening_choice(), nullptr))) : "";
  }

  std::string events(const Update& update) const override {
    std::string text;
    if (!update.text.empty()) {
      Json chunk = with_choice(flavour_.chunk_choice(update.text), nullptr);
      if (timings_per_token_) chunk["timings"] = timings_json(update.stats);
      text = data_event(to_text(chunk));
    }
    return update.ending ? text + closing(update) : text;
  }

  // LiteLLM knows an overflow by OpenAI's wording alone.
  std::string overflow_message(const ContextOverflow& overflow) const override {
    return std::format("{}; this model's maximum context length is {} tokens", overflow.what(), overflow.context_size);
  }

 private:
  Json with_choice(Json choice, Json finish) const {
    choice["index"] = 0;
    choice["finish_reason"] = std::move(finish);
    Json json = header_;
    json["choices"].push_back(std::move(choice));
    return json;
  }

  std::string closing(const Update& update) const {
    std::string text;
    Json last = with_choice(flavour_.chunk_choice(""), finish_reason(*update.ending));
    if (include_usage_) {
      text = data_event(to_text(last));
      last = header_;
      last["usage"] = usage_json(update.stats);
    }
    last["timings"] = timings_json(update.stats);
    return text + data_event(to_text(last)) + data_event("[DONE]");
  }

  Flavour flavour_;
  Json header_;
  bool timings_per_token_;
  bool include_usage_ = false;
};

Submission submission_for(const Flavour& flavour, const Json& body, const ServedModel& model) {
  return {read_request(body, model.options.defaults, model.tokenizer()),
          std::make_unique<OpenAiFormat>(flavour, body, model)};
}

}  // namespace

Submission openai_completion(const Json& body, const ServedModel& model) {
  Submission submission = submission_for(kCompletion, body, model);
  submission.request.prompt = read_prompt(body, model.tokenizer());
  return submission;
}

Submission openai_chat(const Json& body, const ServedModel& model) {
  Submission submission = submission_for(kChat, body, model);
  submission.request.prompt = chat_prompt(body, model);
  return submission;
}

}  // namespace gallop
