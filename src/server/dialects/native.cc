// The requests of llama-server's own API, /completion and /infill.

#include "server/dialects/dialects.h"
#include "server/dialects/formats.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

Submission submit_native(const Json& body, std::vector<std::vector<Token>> prompts, const ServedModel& model) {
  Submission submission = submit_prompts(body, std::move(prompts), model);
  submission.format = native_format(body, submission, model);
  return submission;
}

// The text has a marker for each image.
Submission submit_with_images(const Json& body, const Json& prompt, const ServedModel& model) {
  Attachments attachments(model);
  const std::string text = required<std::string>(prompt, "prompt_string");
  std::string_view rest = text;
  std::vector<Token> tokens;
  const auto add_text = [&](std::string_view part) {
    tokens.append_range(model.tokenizer().encode(part, {.add_special = part.data() == text.data()}));
  };
  const Json* const given = find_field(prompt, "multimodal_data");
  for (const Json& image : given ? as_array(*given, "multimodal_data") : Json::array()) {
    const size_t marker = rest.find(kMediaMarker);
    if (marker == rest.npos) fail("'multimodal_data' has more images than 'prompt_string' has {}", kMediaMarker);
    add_text(rest.substr(0, marker));
    tokens.push_back(image_token(attachments.add(as<std::string>(image, "multimodal_data"))));
    rest.remove_prefix(marker + kMediaMarker.size());
  }
  if (rest.contains(kMediaMarker)) fail("'prompt_string' has more {} than 'multimodal_data' has images", kMediaMarker);
  add_text(rest);
  Submission submission = submit_native(body, {attachments.expand(std::move(tokens))}, model);
  submission.request.images = attachments.images();
  return submission;
}

// The first of these spellings that is one token, or kNoToken.
Token find_marker(const Tokenizer& tokenizer, std::initializer_list<std::string_view> spellings) {
  for (const std::string_view spelling : spellings) {
    const std::vector<Token> tokens = tokenizer.encode(spelling);
    if (tokens.size() == 1) return tokens.front();
  }
  return kNoToken;
}

// The layout of Qwen2.5-Coder's training: a repository's other files, then the one with the gap.
class InfillPrompt {
 public:
  explicit InfillPrompt(const Tokenizer& tokenizer)
      : tokenizer_(tokenizer),
        prefix_(find_marker(tokenizer, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<PRE>"})),
        suffix_(find_marker(tokenizer, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<SUF>"})),
        middle_(find_marker(tokenizer, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<MID>"})),
        repository_(find_marker(tokenizer, {"<|repo_name|>", "<|fim_repo|>", "<repo_name>", "<reponame>"})),
        file_(find_marker(tokenizer, {"<|file_sep|>", "<file_sep>"})) {
    if (prefix_ == kNoToken || suffix_ == kNoToken || middle_ == kNoToken) {
      throw ApiError(501, "this model has no tokens for filling in the middle");
    }
  }

  std::vector<Token> build(const Json& body, bool suffix_first) && {
    if (tokenizer_.adds_bos()) tokens_.push_back(tokenizer_.bos());
    if (repository_ != kNoToken) add(repository_, "myproject\n");
    for (const Json& file : objects_field(body, "input_extra")) {
      begin_file(field<std::string>(file, "filename").value_or("tmp"));
      add(kNoToken, required<std::string>(file, "text"));
    }
    if (file_ != kNoToken) begin_file("filename");
    if (suffix_first) add_field(suffix_, body, "input_suffix");
    add_field(prefix_, body, "input_prefix");
    if (find_field(body, "prompt")) add_field(kNoToken, body, "prompt");
    if (!suffix_first) add_field(suffix_, body, "input_suffix");
    tokens_.push_back(middle_);
    return std::move(tokens_);
  }

 private:
  void add(Token marker, const Json& text, std::string_view name = {}) {
    if (marker != kNoToken) tokens_.push_back(marker);
    tokens_.append_range(read_tokens(text, name, tokenizer_, {.parse_special = false}));
  }

  void add_field(Token marker, const Json& body, std::string_view name) {
    add(marker, required_field(body, name), name);
  }

  void begin_file(const std::string& name) { add(file_, file_ == kNoToken ? "\n\n--- snippet ---\n\n" : name + "\n"); }

  const Tokenizer& tokenizer_;
  Token prefix_, suffix_, middle_, repository_, file_;
  std::vector<Token> tokens_;
};

Submission native_completion(const Json& body, const ServedModel& model) {
  if (const Json& prompt = required_field(body, "prompt"); prompt.is_object())
    return submit_with_images(body, prompt, model);
  return submit_native(body, read_prompts(body, model.tokenizer()), model);
}

Submission native_infill(const Json& body, const ServedModel& model) {
  const std::vector<Token> prompt = InfillPrompt(model.tokenizer()).build(body, model.options.infill_suffix_first);
  // Editors send these with every request. They only end a suggestion sooner, which is no reason to refuse it.
  Json fields = body;
  fields.erase("n_indent");
  fields.erase("t_max_predict_ms");
  if (const auto samplers = fields.find("samplers"); samplers != fields.end() && samplers->is_array()) {
    std::erase(samplers->get_ref<Json::array_t&>(), Json("infill"));
  }
  return submit_native(fields, {prompt}, model);
}

}  // namespace

const Dialect kNativeDialect = {.routes = {{"POST", "/completion", native_completion},
                                           {"POST", "/completions", native_completion},
                                           {"POST", "/infill", native_infill}}};

}  // namespace gallop
