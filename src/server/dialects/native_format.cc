// The replies of llama-server's own API, /completion and /infill.

#include <set>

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

// Clients take an event's first probabilities for those of its whole content. Text that was held back, or that a token
// ends inside, comes with a later token.
std::vector<Update> token_by_token(const Update& update, const Tokenizer& tokenizer) {
  std::vector<Update> singles;
  std::string_view rest = update.text;
  std::string unsent;
  for (size_t i = 0; i < update.tokens.size(); ++i) {
    Update& single = singles.emplace_back(Update{.tokens = {update.tokens[i]},
                                                 .sources = {update.sources[i]},
                                                 .chances = {update.chances[i]},
                                                 .stats = update.stats});
    single.stats.reply_tokens -= static_cast<int>(update.tokens.size() - 1 - i);
    unsent += tokenizer.piece(update.tokens[i]);
    if (!rest.starts_with(unsent) || !piece_json(unsent).is_string()) continue;
    rest.remove_prefix(unsent.size());
    single.text = std::exchange(unsent, {});
  }
  singles.back().text += rest;
  return singles;
}

class NativeFormat final : public ReplyFormat {
 public:
  NativeFormat(const Json& fields, const Submission& submission, const ServedModel& model)
      : ReplyFormat(""),
        model_name_(model.name()),
        tokenizer_(model.tokenizer()),
        details_(fields, submission.request, model.tokenizer()),
        settings_(settings_json(submission.request, model.tokenizer())),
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
      note_lines(delta);
      Json json = part(delta, delta.update);
      if (!return_tokens_) json["tokens"].clear();
      replies.push_back(ended(std::move(json), delta));
    }
    return replies.size() == 1 ? replies.front() : replies;
  }

  std::string events(const Delta& delta) override {
    std::string text;
    note_lines(delta);
    if (details_.has_chances() && delta.update.tokens.size() > 1) {
      for (const Update& single : token_by_token(delta.update, tokenizer_)) text += event(delta, single);
    } else {
      text = event(delta, delta.update);
    }
    if (delta.finish) text += data_event(to_text(ended(part(delta, {}), delta)));
    return text;
  }

 private:
  void note_lines(const Delta& delta) {
    if (delta.update.text.contains('\n')) choices_with_new_line_.insert(delta.choice);
  }

  std::string event(const Delta& delta, const Update& shown) const {
    const Json extra = details_.stream_fields(shown);
    if (shown.tokens.empty() && shown.text.empty() && extra.empty()) return {};
    Json json = part(delta, shown);
    json.update(extra);
    return data_event(to_text(json));
  }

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
                 {"has_new_line", choices_with_new_line_.contains(delta.choice)},
                 {"stopping_word", ending.reason == StopReason::kStopString ? ending.detail : ""},
                 {"truncated", ending.reason == StopReason::kLength && stats.reply_tokens != max_tokens_},
                 {"tokens_cached", whole_prompt(stats) + std::max(stats.reply_tokens - 1, 0)},
                 {"generation_settings", settings_},
                 {"timings", timings_json(stats)}});
    json["generation_settings"]["seed"] = static_cast<int64_t>(choice_seed(seed_, delta.choice % choices_per_prompt_));
    return wanted_fields_.empty() ? json : pick_fields(json, wanted_fields_);
  }

  std::string model_name_;
  const Tokenizer& tokenizer_;
  TokenDetails details_;
  Json settings_;
  std::vector<std::string> prompts_;
  std::optional<int> max_tokens_;
  uint64_t seed_;
  int choices_per_prompt_;
  bool return_tokens_;
  std::vector<std::string> wanted_fields_;
  std::set<int> choices_with_new_line_;
};

}  // namespace

std::unique_ptr<ReplyFormat> native_format(const Json& fields, const Submission& submission, const ServedModel& model) {
  return std::make_unique<NativeFormat>(fields, submission, model);
}

}  // namespace gallop
