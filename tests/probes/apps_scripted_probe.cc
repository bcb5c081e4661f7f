// apps_scripted_probe write VOCABULARY MODEL    writes a tiny model with that vocabulary, and the tags of chat formats
// apps_scripted_probe FLAGS                     is `gallop FLAGS`, but its model follows the script in $GALLOP_SCRIPT
//
// The script may change between passes. It is {rules, pass_ms, cut_seed}, and a rule is {after, say, logit}: when the
// text ends in `after` and some start of `say`, the token that goes on with `say`, or else ends the turn, gets `logit`.
// A null logit is NaN. `cut_seed`, unless it is 0, cuts the text into tokens at random places.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "apps/command_line.h"
#include "backend/cpu/cpu_runtime.h"
#include "engine/runtime_choice.h"
#include "steady_clock.h"
#include "weights/gguf_writer.h"

namespace gallop {
namespace {

constexpr float kUnscripted = -1000;
constexpr float kGivingUp = -900;  // For the end of the turn, when no rule applies or a grammar bans what it says.

class Script {
 public:
  explicit Script(const std::filesystem::path& model) : tokenizer_(Gguf(model)) {
    for (Token token = 0; token < tokenizer_.size(); ++token) by_piece_.emplace(tokenizer_.piece(token), token);
  }

  // Reads the file again, and takes as long as it says.
  void begin_pass() {
    const char* const path = std::getenv("GALLOP_SCRIPT");
    std::ostringstream text;
    text << std::ifstream(path ? path : "").rdbuf();
    if (text.view() != text_) parse(text.str());
    std::this_thread::sleep_for(std::chrono::milliseconds(pass_ms_));
  }

  void score(std::span<const Token> tokens, std::span<float> logits) const {
    std::ranges::fill(logits, kUnscripted);
    logits[tokenizer_.eos()] = kGivingUp;
    const std::string text = tokenizer_.decode(tokens.last(std::min(tokens.size(), longest_rule_)));
    for (const Rule& rule : rules_) {
      if (const auto rest = rule.rest(text)) {
        float& logit = logits[first_token(*rest)];
        logit = std::max(rule.logit, logit);  // In this order, NaN wins.
      }
    }
  }

 private:
  struct Rule {
    std::string after, say;
    float logit;

    std::optional<std::string_view> rest(std::string_view text) const {
      const size_t earliest = text.size() - std::min(text.size(), after.size() + say.size());
      for (size_t at = text.find(after, earliest); at != std::string_view::npos; at = text.find(after, at + 1)) {
        const std::string_view said = text.substr(at + after.size());
        if (say.starts_with(said)) return std::string_view(say).substr(said.size());
      }
      return std::nullopt;
    }
  };

  void parse(std::string text) {
    text_ = std::move(text);
    const auto json = nlohmann::json::parse(text_);
    pass_ms_ = json.at("pass_ms");
    cut_seed_ = json.at("cut_seed");
    rules_.clear();
    longest_rule_ = 0;
    for (const auto& rule : json.at("rules")) {
      const auto& logit = rule.at("logit");
      rules_.push_back({rule.at("after"), rule.at("say"), logit.is_null() ? NAN : logit.get<float>()});
      longest_rule_ = std::max(longest_rule_, rules_.back().after.size() + rules_.back().say.size());
    }
  }

  Token first_token(std::string_view text) const {
    constexpr size_t kLongestPiece = 128;
    if (text.empty()) return tokenizer_.eos();
    const bool inside_character = (text.front() & 0xC0) == 0x80;
    std::string_view piece = text.substr(0, 1);
    if (!inside_character) piece = tokenizer_.piece(tokenizer_.encode(text.substr(0, kLongestPiece)).front());
    if (const bool is_tag = piece.starts_with('<') && piece.ends_with('>'); cut_seed_ != 0 && !is_tag) {
      piece = piece.substr(0, 1 + std::mt19937(cut_seed_ * 7919 + text.size())() % piece.size());
    }
    while (!by_piece_.contains(piece)) piece.remove_suffix(1);
    return by_piece_.at(piece);
  }

  Tokenizer tokenizer_;
  std::unordered_map<std::string_view, Token> by_piece_;
  std::string text_;
  std::vector<Rule> rules_;
  size_t longest_rule_ = 0;
  int pass_ms_ = 0;
  size_t cut_seed_ = 0;
};

// Lets a real runtime keep the state, follows which tokens that stands for, and replaces the logits.
class ScriptedRuntime final : public Runtime {
 public:
  ScriptedRuntime(std::unique_ptr<Runtime> real, size_t vocabulary, const EngineOptions& options)
      : real_(std::move(real)), vocabulary_(vocabulary), script_(options.model), sequences_(options.slots) {}

  bool takes_forks() const override { return real_->takes_forks(); }
  std::vector<std::string> describe() const override { return real_->describe(); }
  const SnapshotMemory& memory() const override { return real_->memory(); }

  Logits verify(std::span<const Branch> branches) override {
    script_.begin_pass();
    real_->verify(branches);
    size_t used = 0;
    const auto add_row = [&](std::span<const Token> tokens) {
      logits_.resize(std::max(logits_.size(), used += vocabulary_));
      script_.score(tokens, std::span(logits_).subspan(used - vocabulary_, vocabulary_));
    };
    for (const Branch& branch : branches) {
      auto& [tokens, drafts] = sequences_[branch.sequence];
      tokens.append_range(branch.certain);
      drafts.assign_range(branch.drafts);
      if (branch.wants_logits) add_row(tokens);
      const auto committed = std::ssize(tokens);
      for (int draft = branch.old_drafts; draft < std::ssize(drafts); ++draft) {
        for (int node = draft; node >= 0; node = branch.parents[node]) {
          tokens.insert(tokens.begin() + committed, drafts[node]);
        }
        add_row(tokens);
        tokens.resize(committed);
      }
    }
    return {logits_, vocabulary_};
  }

  void commit(int sequence, std::span<const int> path) override {
    real_->commit(sequence, path);
    for (const int draft : path) sequences_[sequence].tokens.push_back(sequences_[sequence].drafts.at(draft));
  }

  int truncate(int sequence, int length) override {
    const int kept = real_->truncate(sequence, length);
    sequences_[sequence].tokens.resize(kept);
    return kept;
  }

  Snapshot save(int sequence) override {
    Snapshot snapshot = real_->save(sequence);
    snapshot.notes = nlohmann::json(sequences_[sequence].tokens).dump();
    return snapshot;
  }

  void restore(int sequence, const Snapshot& snapshot) override {
    real_->restore(sequence, snapshot);
    nlohmann::json::parse(snapshot.notes).get_to(sequences_[sequence].tokens);
    sequences_[sequence].tokens.resize(snapshot.length);
  }

 private:
  struct Sequence {
    std::vector<Token> tokens, drafts;
  };

  std::unique_ptr<Runtime> real_;
  size_t vocabulary_;
  Script script_;
  std::vector<Sequence> sequences_;
  std::vector<float> logits_;
};

// The tags take the place of the padding at the end of the vocabulary.
int64_t copy_vocabulary(const Gguf& from, GgufWriter& to) {
  constexpr int32_t kControl = 3, kUserDefined = 4;
  const auto strings = [&](std::string_view key) {
    const auto views = from.get<std::vector<std::string_view>>(key);
    return std::vector<std::string>(views.begin(), views.end());
  };
  std::vector<std::string> tokens = strings("tokenizer.ggml.tokens");
  auto kinds = from.get<std::vector<int32_t>>("tokenizer.ggml.token_type");
  size_t place = tokens.size();
  const auto add = [&](int32_t kind, std::initializer_list<const char*> tags) {
    for (const char* tag : tags) {
      if (std::ranges::contains(tokens, tag)) continue;
      tokens[--place] = tag;
      kinds[place] = kind;
    }
  };
  add(kUserDefined, {"<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"});
  add(kControl, {"<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|repo_name|>", "<|file_sep|>"});
  add(kControl, {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>", "<|python_tag|>"});
  to.set("tokenizer.ggml.eos_token_id",
         static_cast<uint32_t>(std::ranges::find(tokens, "<|im_end|>") - tokens.begin()));
  to.set("tokenizer.ggml.tokens", tokens);
  to.set("tokenizer.ggml.token_type", kinds);
  to.set("tokenizer.ggml.merges", strings("tokenizer.ggml.merges"));
  for (const char* key : {"tokenizer.ggml.model", "tokenizer.ggml.pre"}) {
    to.set(key, std::string(from.get<std::string_view>(key)));
  }
  return std::ssize(tokens);
}

void write_model(const std::filesystem::path& vocabulary, const std::filesystem::path& model) {
  constexpr uint32_t kWidth = 32;
  GgufWriter writer;
  writer.set("general.architecture", "llama");
  writer.set("llama.block_count", 1U);
  writer.set("llama.context_length", 32768U);
  writer.set("llama.embedding_length", kWidth);
  writer.set("llama.attention.head_count", 1U);
  writer.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  const auto add = [&](const std::string& name, TensorType type, std::vector<int64_t> shape) {
    const std::vector<float> values(shape.front() * (shape.size() > 1 ? shape.back() : 1), 0.01F);
    writer.add_tensor(name + ".weight", type, std::move(shape), values);
  };
  add("token_embd", TensorType::kQ8_0, {kWidth, copy_vocabulary(Gguf(vocabulary), writer)});
  for (const char* name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) add(name, TensorType::kF32, {kWidth});
  for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
    add(std::format("blk.0.{}", name), TensorType::kQ8_0, {kWidth, kWidth});
  }
  writer.save(model);
}

}  // namespace

// These two replace engine/runtime_choice.cc.
int thread_count(const EngineOptions& /*options*/) { return 1; }

std::unique_ptr<Runtime> make_runtime(Program program, const EngineOptions& options, const Deployment& deployment,
                                      ThreadPool& pool, decltype(RuntimeOptions::on_op) on_op) {
  const size_t vocabulary = program.logits.width;
  detach_head(program);  // It would be most of the cost of a row.
  auto real = make_cpu_runtime(
      std::move(program), {.sequences = options.slots, .context = deployment.memory.context, .on_op = std::move(on_op)},
      pool);
  return std::make_unique<ScriptedRuntime>(std::move(real), vocabulary, options);
}

}  // namespace gallop

int main(int argc, char** argv) try {
  if (argc != 4 || std::string_view(argv[1]) != "write") return gallop::run_command_line({argv + 1, argv + argc});
  gallop::write_model(argv[2], argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
