// The replies of OpenAI's /v1/completions and /v1/chat/completions.

#include <algorithm>

#include "server/dialects/formats.h"
#include "server/dialects/token_details.h"
#include "server/json_io.h"
#include "server/timings.h"

namespace gallop {
namespace {

// The two APIs differ in their names, and in how a choice holds its text.
class OpenAiFormat : public ReplyFormat {
 public:
  struct Names {
    std::string_view id_prefix, whole, chunk;
  };

  OpenAiFormat(Names names, const Json& fields, const Submission& submission, const ServedModel& model)
      : ReplyFormat(names.id_prefix),
        whole_name_(names.whole),
        header_({{"id", id()},
                 {"object", names.chunk},
                 {"created", unix_time()},
                 {"model", model.name()},
                 {"system_fingerprint", build_info()},
                 {"choices", Json::array()}}),
        details_(fields, submission.request, model.tokenizer()),
        choices_per_prompt_(submission.choices_per_prompt),
        include_usage_(field<bool>(object_field(fields, "stream_options"), "include_usage").value_or(false)) {
    const bool verbose = field<bool>(fields, "verbose").value_or(model.options.defaults.verbose);
    if (verbose && !submission.delivery.streamed) verbose_format_ = native_format(fields, submission, model);
  }

  Json whole(std::span<const Delta> choices) override {
    Json json = header_;
    json["object"] = whole_name_;
    for (const Delta& delta : choices) {
      Json choice = numbered(whole_choice(delta), delta.choice);
      if (details_.has_chances()) choice["logprobs"] = logprobs(details_.chances(delta.update), delta.choice);
      choice["finish_reason"] = finish(delta);
      json["choices"].push_back(std::move(choice));
    }
    json["usage"] = usage();
    json["timings"] = timings_json(choices.front().update.stats);
    if (verbose_format_) json["__verbose"] = verbose_format_->whole(choices.first(1));
    return json;
  }

  std::string events(const Delta& delta) override {
    std::vector<Json> parts = chunk_choices(delta);
    const Json extra = details_.stream_fields(delta.update);
    Json chances = details_.chances(delta.update);
    if (parts.empty() && !(extra.empty() && chances.empty())) parts.push_back(empty_choice());
    if (!chances.empty()) parts.back()["logprobs"] = logprobs(std::move(chances), delta.choice);
    std::string text;
    for (size_t left = parts.size(); Json& part : parts) {
      Json json = chunk(std::move(part), delta.choice);
      if (--left == 0) json.update(extra);
      text += data_event(to_text(json));
    }
    return delta.finish ? text + closing(delta) : text;
  }

  // LiteLLM knows an overflow by OpenAI's wording alone.
  HttpReply overflow(const ContextOverflow& cause, bool /*streamed*/) override {
    return overflow_error(cause, std::format("; this model's maximum context length is {} tokens", cause.context_size));
  }

 protected:
  virtual Json whole_choice(const Delta& delta) = 0;
  virtual std::vector<Json> chunk_choices(const Delta& delta) = 0;
  virtual Json empty_choice() const = 0;
  virtual Json logprobs(Json chances, int choice) = 0;
  virtual bool streams_usage_unasked() const { return false; }

  int choices_per_prompt() const { return choices_per_prompt_; }

  Json chunk(Json choice, int index) const {
    Json json = header_;
    json["choices"].push_back(numbered(std::move(choice), index));
    return json;
  }

 private:
  static Json numbered(Json choice, int index) {
    choice["index"] = index;
    choice["finish_reason"] = nullptr;
    return choice;
  }

  // Counts the choice's tokens too.
  std::string_view finish(const Delta& delta) {
    const Stats& stats = delta.update.stats;
    reply_tokens_ += stats.reply_tokens;
    if (delta.choice % choices_per_prompt_ == 0) {
      prompt_tokens_ += whole_prompt(stats);
      cached_tokens_ += stats.cached_tokens;
    }
    if (delta.finish == Finish::kCalls) return "tool_calls";
    return delta.finish == Finish::kLength ? "length" : "stop";
  }

  Json usage() const {
    return {{"prompt_tokens", prompt_tokens_},
            {"completion_tokens", reply_tokens_},
            {"total_tokens", prompt_tokens_ + reply_tokens_},
            {"prompt_tokens_details", {{"cached_tokens", cached_tokens_}}}};
  }

  std::string closing(const Delta& delta) {
    std::string text;
    Json last = chunk(empty_choice(), delta.choice);
    last["choices"][0]["finish_reason"] = finish(delta);
    if (delta.last && include_usage_) {
      text = data_event(to_text(last));
      last = header_;
    }
    if (delta.last && (include_usage_ || streams_usage_unasked())) last["usage"] = usage();
    last["timings"] = timings_json(delta.update.stats);
    return text + data_event(to_text(last)) + (delta.last ? data_event("[DONE]") : "");
  }

  std::string_view whole_name_;
  Json header_;
  TokenDetails details_;
  int choices_per_prompt_;
  bool include_usage_;
  std::unique_ptr<ReplyFormat> verbose_format_;
  int64_t prompt_tokens_ = 0, cached_tokens_ = 0, reply_tokens_ = 0;
};

class CompletionFormat final : public OpenAiFormat {
 public:
  CompletionFormat(const Json& fields, const Submission& submission, const ServedModel& model)
      : OpenAiFormat({"cmpl-", "text_completion", "text_completion"}, fields, submission, model) {}

 private:
  static Json with_text(std::string_view text) { return {{"text", text}, {"logprobs", nullptr}}; }

  Json whole_choice(const Delta& delta) override { return with_text(delta.update.text); }
  Json empty_choice() const override { return with_text(""); }
  bool streams_usage_unasked() const override { return true; }  // As llama-server does.

  std::vector<Json> chunk_choices(const Delta& delta) override {
    std::vector<Json> parts;
    if (!delta.update.text.empty()) parts.push_back(whole_choice(delta));
    return parts;
  }

  // OpenAI's columns, and llama-server's `content`.
  Json logprobs(Json chances, int choice) override {
    Json json = {{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", Json::array()}};
    for (const Json& chance : chances) {
      if (!chance.contains("logprob")) break;  // `post_sampling_probs` has no place in the columns.
      const auto& token = chance["token"].get_ref<const std::string&>();
      Json best = Json::object();
      for (const Json& other : chance["top_logprobs"])
        best.emplace(other["token"].get<std::string>(), Json(other["logprob"]));
      json["tokens"].push_back(token);
      json["token_logprobs"].push_back(chance["logprob"]);
      json["top_logprobs"].push_back(std::move(best));
      json["text_offset"].push_back(characters_[choice]);
      characters_[choice] += std::ranges::count_if(token, [](char byte) { return (byte & 0xC0) != 0x80; });
    }
    json["content"] = std::move(chances);
    return json;
  }

  std::map<int, int64_t> characters_;  // So far, in each choice.
};

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const Json& fields, const Submission& submission, const ServedModel& model)
      : OpenAiFormat({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, fields, submission, model) {}

  std::string opening() override {
    std::string text;
    for (int index = 0; index < choices_per_prompt(); ++index) {
      text += data_event(to_text(chunk({{"delta", {{"role", "assistant"}, {"content", nullptr}}}}, index)));
    }
    return text;
  }

 private:
  using enum ReplyEvent::Kind;

  static Json begin_call(std::string_view name) {
    return {{"id", random_id("call_")}, {"type", "function"}, {"function", {{"name", name}, {"arguments", ""}}}};
  }

  Json whole_choice(const Delta& delta) override {
    std::string content, reasoning;
    Json calls = Json::array();
    for (const auto& [kind, text, call] : delta.events) {
      if (kind == kContent) content += text;
      if (kind == kReasoning) reasoning += text;
      if (kind == kCallStart) calls.push_back(begin_call(text));
      if (kind == kArguments) calls.back()["function"]["arguments"].get_ref<std::string&>() += text;
    }
    Json message = {{"role", "assistant"}, {"content", content.empty() && !calls.empty() ? Json() : Json(content)}};
    if (!reasoning.empty()) message["reasoning_content"] = std::move(reasoning);
    if (!calls.empty()) message["tool_calls"] = std::move(calls);
    return {{"message", std::move(message)}};
  }

  std::vector<Json> chunk_choices(const Delta& delta) override {
    std::vector<Json> parts;
    for (const auto& [kind, text, call] : delta.events) {
      if (kind == kCallEnd) continue;
      Json& change = parts.emplace_back()["delta"];
      if (kind == kContent || kind == kReasoning) {
        change[kind == kContent ? "content" : "reasoning_content"] = text;
      } else {
        change["tool_calls"].push_back(kind == kCallStart ? begin_call(text)
                                                          : Json{{"function", {{"arguments", text}}}});
        change["tool_calls"][0]["index"] = call;
      }
    }
    return parts;
  }

  Json empty_choice() const override { return {{"delta", Json::object()}}; }
  Json logprobs(Json chances, int /*choice*/) override { return {{"content", std::move(chances)}}; }
};

}  // namespace

std::unique_ptr<ReplyFormat> completion_format(const Json& fields, const Submission& submission,
                                               const ServedModel& model) {
  return std::make_unique<CompletionFormat>(fields, submission, model);
}

std::unique_ptr<ReplyFormat> chat_format(const Json& fields, const Submission& submission, const ServedModel& model) {
  return std::make_unique<ChatFormat>(fields, submission, model);
}

}  // namespace gallop
