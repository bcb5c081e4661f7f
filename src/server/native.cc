// llama-server's own API, /completion.

#include "server/dialect.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

std::string_view stop_type(StopReason reason) {
  if (reason == StopReason::kEndOfTurn) return "eos";
  return reason == StopReason::kStopString ? "word" : "limit";
}

class NativeFormat : public ReplyFormat {
 public:
  NativeFormat(const Json& body, const Request& request, const ServedModel& model)
      : model_name_(model.name()),
        settings_(settings_json(request)),
        prompt_tokens_(static_cast<int>(request.prompt.size())),
        max_tokens_(request.max_tokens),
        return_tokens_(field<bool>(body, "return_tokens").value_or(false)),
        timings_per_token_(field<bool>(body, "timings_per_token").value_or(false)) {}

  Json whole(const Update& reply) const override {
    return last(reply, reply.text, return_tokens_ ? reply.tokens : std::vector<Token>());
  }

  std::string events(const Update& update) const override {
    std::string text;
    if (!update.tokens.empty() || !update.text.empty()) {
      Json event = part(update.stats, update.text, update.tokens);
      if (timings_per_token_) event["timings"] = timings_json(update.stats);
      text = data_event(to_text(event));
    }
    if (update.ending) text += data_event(to_text(last(update, "", {})));
    return text;
  }

 private:
  Json part(const Stats& stats, std::string_view content, const std::vector<Token>& tokens) const {
    return {{"index", 0},
            {"content", content},
            {"tokens", tokens},
            {"stop", false},
            {"id_slot", -1},
            {"tokens_predicted", stats.reply_tokens},
            {"tokens_evaluated", prompt_tokens_}};
  }

  Json last(const Update& update, std::string_view content, const std::vector<Token>& tokens) const {
    const Ending& ending = *update.ending;
    Json json = part(update.stats, content, tokens);
    json.update({{"stop", true},
                 {"id_slot", ending.slot},
                 {"model", model_name_},
                 {"stop_type", stop_type(ending.reason)},
                 {"stopping_word", ending.reason == StopReason::kStopString ? ending.detail : ""},
                 {"truncated", ending.reason == StopReason::kLength && update.stats.reply_tokens != max_tokens_},
                 {"tokens_cached", prompt_tokens_ + std::max(update.stats.reply_tokens - 1, 0)},
                 {"generation_settings", settings_},
                 {"timings", timings_json(update.stats)}});
    return json;
  }

  std::string model_name_;
  Json settings_;
  int prompt_tokens_;
  std::optional<int> max_tokens_;
  bool return_tokens_;
  bool timings_per_token_;
};

}  // namespace

Submission native_completion(const Json& body, const ServedModel& model) {
  Submission submission{read_request(body, model.options.defaults, model.tokenizer())};
  submission.request.prompt = read_prompt(body, model.tokenizer());
  submission.format = std::make_unique<NativeFormat>(body, submission.request, model);
  return submission;
}

}  // namespace gallop
