// What grammars cost on a vocabulary of Qwen3.5's size: compiling 100 KB of tools, and choosing a token.
#include <benchmark/benchmark.h>

#include <filesystem>
#include <format>
#include <random>
#include <set>

#include "chat/grammar/reply_grammar.h"
#include "sampling/sampler.h"
#include "weights/gguf_writer.h"

namespace gallop {
namespace {

// llama.cpp's file has 151,936 of the models' tokens. The rest are made up as BPE would: any token, then a common one.
Tokenizer padded_vocabulary() {
  constexpr size_t kModelTokens = 248'320, kOrdinaryTokens = 151'643, kCommonTokens = 1000;
  const Gguf file(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-qwen35.gguf");
  const auto strings = [&](std::string_view key) {
    const auto views = file.get<std::vector<std::string_view>>(key);
    return std::vector<std::string>(views.begin(), views.end());
  };
  std::vector<std::string> tokens = strings("tokenizer.ggml.tokens");
  std::set<std::string> known(tokens.begin(), tokens.end());
  for (std::mt19937 random(1); tokens.size() < kModelTokens;) {
    const std::string& start = tokens[random() % kOrdinaryTokens];
    std::string joined = start + tokens[random() % kCommonTokens];
    if (known.insert(joined).second) tokens.push_back(std::move(joined));
  }
  auto kinds = file.get<std::vector<int32_t>>("tokenizer.ggml.token_type");
  kinds.resize(kModelTokens, kinds.front());

  GgufWriter writer;
  writer.set("tokenizer.ggml.model", "gpt2");
  writer.set("tokenizer.ggml.pre", "qwen35");
  writer.set("tokenizer.ggml.tokens", tokens);
  writer.set("tokenizer.ggml.token_type", kinds);
  writer.set("tokenizer.ggml.merges", strings("tokenizer.ggml.merges"));
  const std::filesystem::path padded = GALLOP_ROOT "/build/padded-vocabulary.gguf";
  writer.save(padded);
  return Tokenizer(Gguf(padded));
}

const Tokenizer& qwen() {
  static const Tokenizer tokenizer = padded_vocabulary();
  return tokenizer;
}

const GrammarCompiler& compiler() {
  static const GrammarCompiler shared(qwen());
  return shared;
}

// 100 KB, with no two schemas alike.
std::vector<Tool> many_tools(int version) {
  std::vector<Tool> tools = {{"write", "", Json::parse(R"({"properties": {"text": {"type": "string"}}})")}};
  for (size_t bytes = 0; bytes < 100'000; bytes += tools.back().parameters.dump().size()) {
    const size_t n = tools.size();
    const auto name = [&](const char* stem) { return std::format("{}_{}", stem, n); };
    Json properties = {
        {name("path"), {{"type", "string"}}},
        {name("query"), {{"type", "string"}, {"minLength", 1}, {"maxLength", 65536}}},
        {name("limit"), {{"type", "integer"}, {"minimum", 1}, {"maximum", 10 * (1 + n % 10)}}},
        {name("mode"), {{"enum", Json::array({name("fast"), name("slow")})}}},
        {name("dry_run"), {{"type", "boolean"}}},
        {name("edits"),
         {{"items", {{"properties", {{name("old"), {{"type", "string"}}}, {"new", {{"type", "string"}}}}}}}}},
    };
    for (Json& property : properties) property["description"] = std::string(100, 'x');
    tools.emplace_back(std::format("tool_{}_{}", version, n), "",
                       Json{{"properties", properties}, {"required", Json::array({name("path"), name("query")})}});
  }
  return tools;
}

void first_grammar(benchmark::State& state) {
  qwen();
  for ([[maybe_unused]] auto _ : state) GrammarCompiler(qwen()).compile(R"(root ::= "a")");
}

// From the request's tools to a sampler that is ready.
void tools(benchmark::State& state, ToolFormat format, bool cached) {
  static int version = 0;
  std::vector<Tool> tools = many_tools(++version);
  reply_grammar(compiler(), {.tools = tools, .format = format});
  for ([[maybe_unused]] auto _ : state) {
    if (!cached) tools.back().name = std::format("tool_{}", ++version);
    const Sampler sampler({}, qwen(), {}, {.grammar = reply_grammar(compiler(), {.tools = tools, .format = format})});
  }
}

// Chooses each token of `text` in turn, from logits that favour it, after emitting `before`.
void follow(benchmark::State& state, const Guidance& guidance, const std::string& before, const std::string& text) {
  const int top_k = static_cast<int>(state.range(0));
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 2);
  std::vector<float> logits(qwen().size());
  for (float& logit : logits) logit = normal(random);
  const std::vector<Token> tokens = qwen().encode(text);
  std::optional<Sampler> sampler;
  size_t next = tokens.size();
  for ([[maybe_unused]] auto _ : state) {
    if (next == tokens.size()) {
      state.PauseTiming();
      sampler.emplace(SamplingParams{.top_k = top_k}, qwen(), std::span<const Token>(),
                      Guidance{.grammar = guidance.grammar, .prefill = before});
      next = 0;
      state.ResumeTiming();
    }
    const Token wanted = tokens[next++];
    const float usual = std::exchange(logits[wanted], 100);
    sampler->forced({});
    if (sampler->sample(logits) != wanted) return state.SkipWithError("the grammar refused a token");
    logits[wanted] = usual;
  }
}

// 500 tokens of a file, after 2,000 or 20,000.
void argument(benchmark::State& state, std::optional<ToolFormat> format) {
  const bool xml = format != ToolFormat::kHermesJson;
  const std::string line = xml ? "  <li class=\"item\">Some text</li>\n" : R"(  <li class=\"item\">Some text</li>\n)";
  const auto lines = [&](int64_t tokens) {
    std::string text;
    for (int64_t i = 0; i < tokens; i += std::ssize(qwen().encode(line))) text += line;
    return text;
  };
  const std::vector<Tool> tools = many_tools(0);
  const std::string start = xml ? "<tool_call>\n<function=write>\n<parameter=text>\n"
                                : "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"text\": \"";
  const auto grammar =
      format ? reply_grammar(compiler(), {.tools = tools, .format = *format, .choice = {ToolChoice::Mode::kRequired}})
             : nullptr;
  follow(state, {grammar}, start + lines(state.range(1)), lines(500));
}

// A short call, in which most tokens are markup and need a mask.
void markup(benchmark::State& state) {
  const std::vector<Tool> tools = many_tools(0);
  follow(state, {reply_grammar(compiler(), {.tools = tools, .format = ToolFormat::kQwenXml})}, "",
         "<tool_call>\n<function=tool_0_7>\n<parameter=path_7>\na.txt\n</parameter>\n<parameter=limit_7>\n25\n"
         "</parameter>\n<parameter=query_7>\nmain\n</parameter>\n</function>\n</tool_call>");
}

void counted_string(benchmark::State& state) {
  follow(state, {reply_grammar(compiler(), {.schema = Json{{"maxLength", 500}}})}, "\"",
         "A sentence of ordinary length, in a string whose characters are counted.\"");
}

void escaped_counted_string(benchmark::State& state) {
  follow(state, {reply_grammar(compiler(), {.schema = Json{{"maxLength", 500}}})}, R"("One line.\n)",
         "A sentence of ordinary length, in a string whose characters are counted.\"");
}

void by_top_k_and_length(benchmark::Benchmark* cases) {
  cases->ArgNames({"top_k", "after"})->Args({1, 2000})->Args({20, 2000})->Args({20, 20'000})->Args({0, 2000});
  cases->Unit(benchmark::kMicrosecond)->Iterations(500);
}

BENCHMARK(first_grammar)->Unit(benchmark::kMillisecond)->Iterations(2);
BENCHMARK_CAPTURE(tools, xml_new, ToolFormat::kQwenXml, false)->Unit(benchmark::kMillisecond)->Iterations(2);
BENCHMARK_CAPTURE(tools, json_new, ToolFormat::kHermesJson, false)->Unit(benchmark::kMillisecond)->Iterations(2);
BENCHMARK_CAPTURE(tools, xml_cached, ToolFormat::kQwenXml, true)->Unit(benchmark::kMillisecond)->Iterations(50);
BENCHMARK_CAPTURE(argument, no_grammar, std::nullopt)->Apply(by_top_k_and_length);
BENCHMARK_CAPTURE(argument, xml, ToolFormat::kQwenXml)->Apply(by_top_k_and_length);
BENCHMARK_CAPTURE(argument, json, ToolFormat::kHermesJson)->Apply(by_top_k_and_length);
// The first run makes the masks, and the second finds them made.
BENCHMARK(markup)->ArgName("top_k")->Arg(20)->Arg(20)->Unit(benchmark::kMicrosecond)->Iterations(50);
BENCHMARK(counted_string)->ArgName("top_k")->Arg(20)->Arg(0)->Unit(benchmark::kMicrosecond)->Iterations(14);
BENCHMARK(escaped_counted_string)->ArgName("top_k")->Arg(20)->Arg(0)->Unit(benchmark::kMicrosecond)->Iterations(14);

}  // namespace
}  // namespace gallop

BENCHMARK_MAIN();
