#include "apps/file_commands.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "apps/convert.h"
#include "apps/inspect.h"

namespace gallop {
namespace {

// Whether the command is to run. If not, the help has been printed.
bool parse(CLI::App& app, Args args) {
  app.allow_windows_style_options(false);  // A path may start with a slash there too.
  std::ranges::reverse(args);
  try {
    app.parse(args);
    return true;
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  }
}

}  // namespace

void convert_command(const Args& args) {
  ConvertOptions options;
  std::string output;
  CLI::App app("Converts a safetensors checkpoint to GGUF.", "gallop convert");
  app.add_option("SOURCE", options.source, "A folder, or OWNER/REPO on Hugging Face")->required();
  app.add_option("OUTPUT", output, "The GGUF file to write")->required();
  app.add_option("--type", options.type, "Such as Q4_K_M, Q8_0 or F16 (Q4_K_M; Q8_0 below 1B parameters)")->take_last();
  app.add_option("--target,--target-model-dir", options.target,
                 "For a drafter: the model to take the tokenizer from, which llama.cpp needs")
      ->take_last();
  if (!parse(app, args)) return;
  options.output = output;
  run_convert(options);
}

void inspect_command(const Args& args) {
  std::string file;
  bool tensors = false;
  CLI::App app("Describes a GGUF file.", "gallop inspect");
  app.add_option("FILE", file, "The GGUF file")->required();
  app.add_flag("--tensors", tensors, "List every tensor too");
  if (parse(app, args)) run_inspect({.file = file, .tensors = tensors});
}

}  // namespace gallop
