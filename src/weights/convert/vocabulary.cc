#include "weights/convert/vocabulary.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/ranges.h"
#include "weights/convert/pieces.h"

namespace gallop::convert {
namespace {

namespace fs = std::filesystem;
using enum Piece::Kind;

constexpr float kAddedScore = -1000;
constexpr float kPaddingScore = -10000;

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text | std::views::split(from) | std::views::join_with(to) | std::ranges::to<std::string>();
}

// Publishers forget to mark these as special.
bool looks_special(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
}

bool has_step(const std::vector<JsonNode>& steps, std::string_view type) {
  return std::ranges::contains(steps, type, [](const JsonNode& step) { return step["type"].get<std::string>(); });
}

// As "left right". Newer files store pairs.
std::vector<std::string> read_merges(const JsonNode& tokenizer) {
  std::vector<std::string> merges;
  for (const JsonNode& merge : tokenizer["model"]["merges"].items()) {
    if (merge.is_string()) {
      merges.push_back(merge.get<std::string>());
      continue;
    }
    const auto pair = merge.items();
    if (pair.size() != 2) merge.refuse("should be a pair");
    merges.push_back(pair[0].get<std::string>() + " " + pair[1].get<std::string>());
  }
  return merges;
}

class Vocabulary {
 public:
  Vocabulary(const fs::path& folder, int64_t size, GgufWriter& writer)
      : folder_(folder),
        tokenizer_(JsonNode::load_if_present(folder / "tokenizer.json")),
        settings_(JsonNode::load_if_present(folder / "tokenizer_config.json")),
        writer_(writer) {
    for (int64_t id = 0; id < size; ++id) pieces_.push_back({std::format("[PAD{}]", id), kUnused, kPaddingScore});
  }

  void write(const JsonNode& model_config) {
    const bool has_sentencepiece = fs::exists(folder_ / "tokenizer.model");
    if (!tokenizer_ && !has_sentencepiece) fail("{} has neither tokenizer.json nor tokenizer.model", folder_.string());
    const bool byte_level = tokenizer_ && !tokenizer_["model"]["byte_fallback"].get_or(false);
    if (byte_level) {
      read_byte_level();
    } else {
      read_scored(has_sentencepiece);
    }
    read_added_tokens(byte_level);
    set("tokens", column(&Piece::text));
    set("token_type", column([](const Piece& piece) { return std::to_underlying(piece.kind); }));
    if (!byte_level) set("scores", column(&Piece::score));
    write_special_ids(model_config);
    write_framing();
  }

 private:
  void set(std::string_view key, GgufWriter::Value value) {
    writer_.set(std::format("tokenizer.ggml.{}", key), std::move(value));
  }

  template <class Field>
  GgufWriter::Value column(Field field) const {
    return pieces_ | std::views::transform(field) | std::ranges::to<std::vector>();
  }

  bool has_row(int64_t id) const { return id >= 0 && id < std::ssize(pieces_); }

  void place(int64_t id, Piece piece) {
    if (!has_row(id)) fail("the tokenizer has the id {}, but the model has only {} tokens", id, pieces_.size());
    pieces_[id] = std::move(piece);
  }

  std::vector<std::pair<std::string, JsonNode>> bpe_tokens() const {
    const JsonNode model = tokenizer_["model"];
    if (model["type"].get_or<std::string>("BPE") != "BPE") model["type"].refuse("should be BPE");
    if (!model["vocab"]) model["vocab"].refuse("is missing");
    return model["vocab"].members();
  }

  void read_byte_level() {
    for (const auto& [text, id] : bpe_tokens()) place(id.get<int64_t>(), {text});
    set("model", "gpt2");
    set("pre", recognise_pre_tokenizer(tokenizer_));
    set("add_space_prefix", false);
    set("merges", read_merges(tokenizer_));
    for (const JsonNode& step : steps_of(tokenizer_["normalizer"], "normalizers")) {
      if (step["type"].get<std::string>() != "NFC") step.refuse("should be NFC or nothing");
      set("normalizer.nfc", true);
    }
    set("clean_spaces", settings_["clean_up_tokenization_spaces"].get_or(false));
  }

  void read_scored(bool has_sentencepiece) {
    SentencePieceModel model = has_sentencepiece ? read_sentencepiece(folder_ / "tokenizer.model") : scored_by_merges();
    for (auto [id, piece] : enumerate(model.pieces)) place(id, std::move(piece));
    set("model", "llama");
    set("pre", "default");
    set("add_space_prefix", settings_["add_prefix_space"].get_or(model.adds_space));
  }

  // SentencePiece joins the pair with the best score first, so scores can stand for the order of the merges.
  SentencePieceModel scored_by_merges() const {
    std::unordered_map<std::string, float> scores;
    for (const std::string& merge : read_merges(tokenizer_))
      scores.emplace(replaced(merge, " ", ""), -std::ssize(scores));
    const auto unknown = tokenizer_["model"]["unk_token"].get_or<std::string>("");
    const auto tokens = bpe_tokens();
    SentencePieceModel model{.pieces = std::vector<Piece>(tokens.size()), .adds_space = adds_space()};
    for (const auto& [text, id] : tokens) {
      const uint64_t index = id.get<int64_t>();
      if (index >= tokens.size() || !model.pieces[index].text.empty()) id.refuse("leaves a gap in the ids");
      const bool is_byte = text.size() == 6 && text.starts_with("<0x") && text.ends_with('>');
      model.pieces[index] = {.text = text,
                             .kind = is_byte           ? kByte
                                     : text == unknown ? kUnknown
                                                       : kNormal,
                             .score = scores.contains(text) ? scores.at(text) : -std::ssize(scores)};
    }
    return model;
  }

  bool adds_space() const {
    return has_step(steps_of(tokenizer_["normalizer"], "normalizers"), "Prepend") ||
           std::ranges::any_of(steps_of(tokenizer_["pre_tokenizer"], "pretokenizers"), [](const JsonNode& step) {
             return step["replacement"] && step["prepend_scheme"].get_or<std::string>("always") != "never";
           });
  }

  // Three files may list them; the later ones know more.
  void read_added_tokens(bool byte_level) {
    const auto add = [&](int64_t id, const std::string& text, bool special) {
      if (!has_row(id)) return log::warning("the added token {} is dropped: the model has no row {}", text, id);
      if (special || looks_special(text)) return place(id, {text, kControl, kAddedScore});
      place(id, {byte_level ? text : replaced(text, "▁", " "), kUserDefined, kAddedScore});
    };
    for (const auto& [text, id] : JsonNode::load_if_present(folder_ / "added_tokens.json").members()) {
      add(id.get<int64_t>(), text, false);
    }
    for (const auto& [id, token] : settings_["added_tokens_decoder"].members()) {
      add(JsonNode::parse(id, "a key of added_tokens_decoder").get<int64_t>(), token["content"].get<std::string>(),
          token["special"].get_or(false));
    }
    for (const JsonNode& token : tokenizer_["added_tokens"].items()) {
      add(token["id"].get<int64_t>(), token["content"].get<std::string>(), token["special"].get_or(false));
    }
  }

  // The tokenizer's settings name the token; failing that, the model's config numbers it.
  int64_t special_id(std::string_view role, const JsonNode& model_config) const {
    if (const JsonNode token = settings_[std::format("{}_token", role)]) {
      const auto found = std::ranges::find(pieces_, token["content"].otherwise(token).get<std::string>(), &Piece::text);
      if (found != pieces_.end()) return found - pieces_.begin();
    }
    const JsonNode id = model_config[std::format("{}_token_id", role)];
    if (!id.is_array()) return id.get_or<int64_t>(-1);
    return id.items().empty() ? -1 : id.items().front().get<int64_t>();
  }

  void write_special_ids(const JsonNode& model_config) {
    for (const auto& [role, key] : {std::pair{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}}) {
      const int64_t id = special_id(role, model_config);
      if (has_row(id)) set(std::format("{}_token_id", key), static_cast<uint32_t>(id));
    }
  }

  // Whether every text gets a token before it, or after it.
  void write_framing() {
    bool bos = settings_["add_bos_token"].get_or(!tokenizer_);
    bool eos = settings_["add_eos_token"].get_or(false);
    const auto steps = steps_of(tokenizer_["post_processor"], "processors");
    if (has_step(steps, "ByteLevel")) bos = eos = false;
    for (const JsonNode& step : steps) {
      if (const auto parts = step["single"].items(); !parts.empty()) {
        bos = static_cast<bool>(parts.front()["SpecialToken"]);
        eos = static_cast<bool>(parts.back()["SpecialToken"]);
      }
    }
    set("add_bos_token", bos);
    set("add_eos_token", eos);
  }

  fs::path folder_;
  JsonNode tokenizer_;
  JsonNode settings_;
  GgufWriter& writer_;
  std::vector<Piece> pieces_;
};

}  // namespace

void add_vocabulary(const fs::path& folder, const JsonNode& model_config, int64_t size, GgufWriter& writer) {
  Vocabulary(folder, size, writer).write(model_config);
}

void add_chat_templates(const fs::path& folder, GgufWriter& writer) {
  const std::string key = "tokenizer.chat_template";
  if (const fs::path file = folder / "chat_template.jinja"; fs::exists(file)) {
    return writer.set(key, replaced(read_text(file), "\r\n", "\n"));
  }
  const JsonNode templates = JsonNode::load_if_present(folder / "chat_template.json")["chat_template"].otherwise(
      JsonNode::load_if_present(folder / "tokenizer_config.json")["chat_template"]);
  if (templates.is_string()) return writer.set(key, templates.get<std::string>());

  std::vector<std::string> names;
  for (const JsonNode& entry : templates.items()) {
    const auto name = entry["name"].get<std::string>();
    writer.set(name == "default" ? key : std::format("{}.{}", key, name), entry["template"].get<std::string>());
    if (name != "default") names.push_back(name);
  }
  if (!names.empty()) writer.set("tokenizer.chat_templates", names);
}

}  // namespace gallop::convert
