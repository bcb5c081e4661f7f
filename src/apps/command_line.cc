#include "apps/command_line.h"

#include <cstdlib>
#include <map>
#include <print>

#include "apps/bench/bench.h"
#include "apps/file_commands.h"
#include "apps/help.h"
#include "apps/run.h"
#include "apps/serve.h"
#include "apps/serve_flags.h"
#include "backend/device.h"
#include "base/installation.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/version.h"

namespace gallop {
namespace {

constexpr std::string_view kUsage = R"(Usage: gallop [serve] FLAGS
       gallop run MODEL [PROMPT] FLAGS
       gallop bench FLAGS
       gallop convert SOURCE OUTPUT [--type TYPE] [--target SOURCE]
       gallop inspect FILE [--tensors]
)";

std::string device_list() {
  std::string text = "Available devices:\n";
  for (const DeviceInfo& each : list_devices()) {
    text += std::format("  {}: {} ({} MiB, {} MiB free)\n", each.name, each.description, each.total_bytes >> 20,
                        each.free_bytes >> 20);
  }
  return text;
}

// Applies the flags and returns the other arguments, or prints what one of the flags asks to know and returns nothing.
std::optional<Args> read_arguments(const Args& args, const std::vector<Flag>& own_flags, std::string_view description,
                                   size_t most_operands = 0) {
  std::vector<Flag> flags;
  std::string answer;
  const auto question = [&](std::string spellings, std::string help, std::function<std::string()> ask) {
    flags.push_back({.spellings = std::move(spellings),
                     .help = std::move(help),
                     .apply = [&answer, ask = std::move(ask)](const std::string&) { answer = ask(); },
                     .group = "Information",
                     .role = Flag::Role::kQuestion});
  };
  question("-h --help --usage", "Print the flags",
           [&] { return std::format("{}\n\n{}{}", description, kUsage, help_text(flags)); });
  question("--help-markdown", "The same as Markdown, with the flags that are refused",
           [&] { return help_markdown(flags); });
  question("--version", "Print the version", [] { return std::format("gallop {}\n", version()); });
  question("--list-devices", "Print the devices that --device takes", device_list);
  question("--completion-bash", "Print a script that makes Bash complete the flags",
           [&] { return bash_completion(flags); });
  flags.append_range(own_flags);

  Args operands = apply_flags(flags, args, most_operands);
  if (answer.empty()) return operands;
  std::print("{}", answer);
  return std::nullopt;
}

void serve_command(const Args& args) {
  ServeOptions options;
  if (read_arguments(args, serve_flags(options), "Serves a GGUF model over HTTP. It takes llama-server's flags.")) {
    run_serve(std::move(options));
  }
}

void run_command(const Args& args) {
  log::set_level(log::Level::kWarning);
  RunOptions options;
  const auto operands =
      read_arguments(args, run_flags(options),
                     "Answers a prompt and any piped text, or chats in the terminal, with the flags of serve.", 2);
  if (!operands) return;
  if (operands->empty()) fail("name a model: gallop run MODEL [PROMPT], where MODEL is a path or OWNER/REPO");
  run_chat(std::move(options), operands->front(),
           operands->size() > 1 ? std::optional(operands->back()) : std::nullopt);
}

void bench_command(const Args& args) {
  BenchOptions options;
  if (read_arguments(args, bench_flags(options),
                     "Measures what this machine gives on a model, with the flags of serve.")) {
    run_bench(std::move(options));
  }
}

}  // namespace

int run_command_line(Args args) {
  const std::map<std::string, void (*)(const Args&)> commands = {{"serve", serve_command},
                                                                 {"run", run_command},
                                                                 {"bench", bench_command},
                                                                 {"convert", convert_command},
                                                                 {"inspect", inspect_command}};
  try {
    adapt_to_installation();
    prepare_standard_streams();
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
