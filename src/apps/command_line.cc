#include "apps/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <map>

#include "apps/bench/bench.h"
#include "apps/convert.h"
#include "apps/flag.h"
#include "apps/inspect.h"
#include "apps/serve.h"
#include "apps/serve_flags.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"

namespace gallop {
namespace {

using Args = std::vector<std::string>;

// Whether the command is to run. If not, the help or the version has been printed.
bool parse(CLI::App& app, Args args) {
  std::ranges::reverse(args);
  try {
    app.parse(args);
    return true;
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  }
}

// CLI11 reads `-hf` as `-h -f`, so it is given the long spellings alone.
Args with_long_spellings(const Args& args, const std::vector<Flag>& flags) {
  Args respelled;
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i] == "-h" || args[i] == "--help" || args[i] == "--usage") return {"--help"};
    if (args[i] == "--version") return {"--version"};
    const size_t equals = args[i].find('=');
    const auto [flag, spelling] = find_flag(flags, args[i].substr(0, equals));
    respelled.push_back(spelling);
    if (equals != std::string::npos) {
      if (flag->value.empty()) fail("{} takes no value", spelling);
      respelled.push_back(args[i].substr(equals + 1));
    } else if (flag->value.starts_with('[') && (i + 1 == args.size() || args[i + 1].starts_with('-'))) {
      respelled.emplace_back("on");
    } else if (!flag->value.empty()) {
      if (i + 1 == args.size()) fail("{} needs a value: {}", args[i], flag->value);
      respelled.push_back(args[++i]);
    }
  }
  return respelled;
}

CLI::Option* add_flag(CLI::App& app, const Flag& flag) {
  Args names = split(flag.spellings, ' ');
  std::erase_if(names, [](const std::string& name) { return !name.contains("--"); });
  const auto apply = [&flag, name = names.front()](const std::string& value) {
    try {
      flag.apply(value);
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  };
  CLI::Option* const option =
      flag.value.empty()
          ? app.add_flag_function(join(names, ","), [apply](int64_t count) { apply(count > 0 ? "on" : "off"); })
          : app.add_option_function<std::string>(join(names, ","), apply);
  return option->trigger_on_parse()->envname(flag.variable)->group(flag.group);
}

// Lists every spelling of a flag, since launchers read the help to learn which exist.
class FlagFormatter : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool positional) const override {
    if (!flags.contains(option)) return Formatter::make_option(option, positional);
    const Flag& flag = *flags.at(option);
    std::string usage = join(split(flag.spellings, ' '), ", ");
    std::erase(usage, '!');
    if (!flag.value.empty()) usage += " " + flag.value;
    if (flag.help.empty()) return std::format("  {}\n", usage);
    return std::format("  {}\n      {}{}\n", usage, flag.help, flag.variable.empty() ? "" : " [" + flag.variable + "]");
  }

  std::map<const CLI::Option*, const Flag*> flags;
};

bool parse_flags(const Args& args, const std::vector<Flag>& flags, const std::string& description) {
  const auto formatter = std::make_shared<FlagFormatter>();
  CLI::App app(description, "gallop");
  app.usage(
      "Usage: gallop [serve] FLAGS\n"
      "       gallop bench FLAGS\n"
      "       gallop convert SOURCE OUTPUT [--type TYPE] [--target SOURCE]\n"
      "       gallop inspect FILE [--tensors]");
  app.set_version_flag("--version", std::format("gallop {}", version()));
  app.formatter(formatter);
  for (const Flag& flag : flags) formatter->flags[add_flag(app, flag)] = &flag;
  return parse(app, with_long_spellings(args, flags));
}

void serve_command(const Args& args) {
  ServeOptions options;
  if (parse_flags(args, serve_flags(options), "Serves a GGUF model over HTTP. It takes llama-server's flags.")) {
    run_serve(std::move(options));
  }
}

void bench_command(const Args& args) {
  BenchOptions options;
  if (parse_flags(args, bench_flags(options),
                  "Measures what this machine gives on a model, with the flags of serve.")) {
    run_bench(std::move(options));
  }
}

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

}  // namespace

int run_command_line(Args args) {
  const std::map<std::string, void (*)(const Args&)> commands = {
      {"serve", serve_command}, {"bench", bench_command}, {"convert", convert_command}, {"inspect", inspect_command}};
  try {
    if (args.empty() || args.front().starts_with('-')) args.insert(args.begin(), "serve");
    const auto command = commands.find(args.front());
    if (command == commands.end()) {
      fail("unknown command '{}'; the commands are {}", args.front(), join(std::views::keys(commands), ", "));
    }
    command->second({args.begin() + 1, args.end()});
    return EXIT_SUCCESS;
  } catch (const std::bad_alloc&) {
    log::error("out of memory");
  } catch (const std::exception& error) {
    log::error("{}", error.what());
  }
  return EXIT_FAILURE;
}

}  // namespace gallop
