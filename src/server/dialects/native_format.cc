// The replies of llama-server's own API, /completion and /infill.

#include "server/dialects/formats.h"
#include "server/dialects/token_details.h"
#include "server/json_io.h"
#include "server/request_fields.h"
#include "server/timings.h"

namespace gallop {
namespace {

std::string_view stop_type(Finish finish) {
  if (finish == Finish::kEndOfTurn) return "eos";
  return finish == Finish::kStopString ? "word" : "limit";
}

// The values at `paths`, such as "timings/prompt_n", keyed by them.
Json pick_fields(const Json& json, std::span<const std::string> paths) {
  Json picked = Json::object();
  for (const std::string& path : paths) {
    const Json* value = &json;
    for (const auto key : std::views::split(path, '/'))
      value = value ? find_field(*value, std::string_view(key)) : nullptr;
    if (value && !path.empty()) picked[path] = *value;
  }
  return picked;
}

class NativeFormat final : public ReplyFormat {
 public:
  NativeFormat(const Json& fields, const Submission& submission, const ServedModel& model)
      : ReplyFormat(""),
        model_name_(model.name()),
        details_(fields, submission.request, model.tokenizer()),
        settings_(settings_json(submission.request)),
        max_tokens_(submission.request.max_tokens),
        seed_(submission.request.sampling.seed),
        choices_per_prompt_(submission.choices_per_prompt),
        return_tokens_(field<bool>(fields, "return_tokens").value_or(false)) {
    for (std::vector<Token> prompt : submission.prompts) {
      std::erase_if(prompt, is_of_image);
      prompts_.push_back(model.tokenizer().decode(prompt));
    }
    if (const Json* paths = find_field(fields, "response_fields")) {
      for (const Json& path : as_array(*paths, "response_fields")) {
        wanted_fields_.push_back(as<std::string>(path, "response_fields"));
      }
    }
  }

  Json whole(std::span<const Delta> choices) override {
    Json replies = Json::array();
    for (const Delta& delta : choices) {
      Json json = part(delta, delta.update);
      if (!return_tokens_) json["tokens"].clear();
      replies.push_back(ended(std::move(json), delta));
    }
    return replies.size() == 1 ? replies.front() : replies;
  }

  std::string events(const Delta& delta) override {
    std::string text;
    const Json extra = details_.stream_fields(delta.update);
    if (!delta.update.tokens.empty() || !delta.update.text.empty() || !extra.empty()) {
      Json event = part(delta, delta.update);
      event.update(extra);
      text = data_event(to_text(event));
    }
    if (delta.finish) text += data_event(to_text(ended(part(delta, {}), delta)));
    return text;
  }

 private:
  Json part(const Delta& delta, const Update& shown) const {
    Json json = {{"index", delta.choice},
                 {"content", shown.text},
                 {"tokens", shown.tokens},
                 {"stop", false},
                 {"id_slot", -1},
                 {"tokens_predicted", delta.update.stats.reply_tokens},
                 {"tokens_evaluated", whole_prompt(delta.update.stats)}};
    if (!shown.chances.empty()) json["completion_probabilities"] = details_.chances(shown);
    return json;
  }

  Json ended(Json json, const Delta& delta) const {
    const Ending& ending = *delta.update.ending;
    const Stats& stats = delta.update.stats;
    json.update({{"stop", true},
                 {"id_slot", ending.slot},
                 {"model", model_name_},
                 {"prompt", prompts_[delta.choice / choices_per_prompt_]},
                 {"stop_type", stop_type(*delta.finish)},
                 {"stopping_word", ending.reason == StopReason::kStopString ? ending.detail : ""},
                 {"truncated", ending.reason == StopReason::kLength && stats.reply_tokens != max_tokens_},
                 {"tokens_cached", whole_prompt(stats) + std::max(stats.reply_tokens - 1, 0)},
                 {"generation_settings", settings_},
                 {"timings", timings_json(stats)}});
    json["generation_settings"]["seed"] = static_cast<int64_t>(choice_seed(seed_, delta.choice % choices_per_prompt_));
    return wanted_fields_.empty() ? json : pick_fields(json, wanted_fields_);
  }

  std::string model_name_;
  TokenDetails details_;
  Json settings_;
  std::vector<std::string> prompts_;
  std::optional<int> max_tokens_;
  uint64_t seed_;
  int choices_per_prompt_;
  bool return_tokens_;
  std::vector<std::string> wanted_fields_;
};

}  // namespace

std::unique_ptr<ReplyFormat> native_format(const Json& fields, const Submission& submission, const ServedModel& model) {
  return std::make_unique<NativeFormat>(fields, submission, model);
}

}  // namespace gallop
