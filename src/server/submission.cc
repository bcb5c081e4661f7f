#include "server/submission.h"

#include <random>

#include "server/json_io.h"

namespace gallop {

ReplyFormat::ReplyFormat(std::string_view id_prefix) : id_(random_id(id_prefix)) {}

std::string ReplyFormat::failure(const ApiError& error) { return data_event(error.reply().body); }

HttpReply ReplyFormat::overflow(const ContextOverflow& cause, bool /*streamed*/) { return overflow_error(cause, ""); }

HttpReply ReplyFormat::overflow_error(const ContextOverflow& cause, std::string_view addition) {
  return {400, to_text({{"error",
                         {{"code", 400},
                          {"message", std::format("{}{}", cause.what(), addition)},
                          {"type", "exceed_context_size_error"},
                          {"n_prompt_tokens", cause.prompt_tokens},
                          {"n_ctx", cause.context_size}}}})};
}

Request Submission::choice(int index) const {
  Request one = request;
  one.prompt = prompts[index / choices_per_prompt];
  one.sampling.seed = choice_seed(request.sampling.seed, index % choices_per_prompt);
  return one;
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return std::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::string data_event(std::string_view data) { return std::format("data: {}\n\n", data); }

std::string named_event(std::string_view name, std::string_view data) {
  return std::format("event: {}\n{}", name, data_event(data));
}

}  // namespace gallop
