// models_probe MODEL cpu|ggml CACHE_TYPE OUTPUT < TOKENS
// Writes the logits after each token to OUTPUT, as 32-bit floats.
#include <fstream>
#include <iostream>
#include <iterator>
#include <numeric>
#include <ranges>

#include "backend/cpu/cpu_runtime.h"
#include "models/model.h"
#include "test_devices.h"

namespace gallop {
namespace {

// Only drafts get logits in every row, so each pass is one certain token and a chain, all of it then accepted.
void write_logits(Runtime& runtime, std::span<const Token> tokens, std::ostream& out) {
  std::vector<int> nodes(kMaxDrafts + 1);
  std::ranges::iota(nodes, -1);
  for (const std::span<const Token> chunk : tokens | std::views::chunk(kMaxDrafts + 1)) {
    const std::span drafts = chunk.subspan(1);
    const Logits logits =
        runtime.verify({{Branch{0, chunk.first(1), true, drafts, std::span(nodes).first(drafts.size())}}});
    out.write(reinterpret_cast<const char*>(logits.values.on_host().data()),
              chunk.size() * logits.vocabulary * sizeof(float));
    runtime.commit(0, std::span(nodes).subspan(1, drafts.size()));
  }
}

void run(const char* model, std::string_view backend, const char* cache, const char* output) {
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const Gguf file(model);
  const TensorType type = tensor_type_from_name(cache).value();
  const RuntimeOptions options{.context = static_cast<int>(tokens.size()), .key_type = type, .value_type = type};
  ThreadPool pool(default_thread_count());
  const auto runtime = backend == "cpu" ? make_cpu_runtime(load_model(file).program, options, pool)
                                        : TestDevices("CPU").load(load_model(file).program, options, pool);
  std::ofstream out(output, std::ios::binary);
  write_logits(*runtime, tokens, out);
}

}  // namespace
}  // namespace gallop

int main(int argc, char** argv) try {
  if (argc != 5) gallop::fail("usage: models_probe MODEL cpu|ggml CACHE_TYPE OUTPUT < TOKENS");
  gallop::run(argv[1], argv[2], argv[3], argv[4]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
