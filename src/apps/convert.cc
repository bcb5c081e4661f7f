#include "apps/convert.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "weights/convert/checkpoint.h"
#include "weights/hub.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;

void check_source(const std::string& source) {
  if (fs::is_directory(source)) return;
  if (fs::exists(source)) fail("{} is a file; name the folder that holds the safetensors", source);
  if (!is_repo_name(source)) fail("'{}' is neither a folder nor a repository (OWNER/REPO)", source);
  if (source.contains(':')) fail("give the type with --type, not after the repository's name");
}

// Mistakes that would otherwise show only after a long download, or destroy the source.
void check(const ConvertOptions& options) {
  if (!options.type.empty()) convert::Recipe::named(options.type);
  if (options.output.extension() != ".gguf") fail("the output, '{}', should end in .gguf", options.output.string());
  const fs::path destination = fs::absolute(options.output).parent_path();
  if (!fs::is_directory(destination)) fail("there is no folder {} to write into", destination.string());
  check_source(options.source);
  if (!options.target.empty()) check_source(options.target);
}

}  // namespace

void run_convert(const ConvertOptions& options) {
  check(options);
  const fs::path source = options.source;
  const bool local = fs::is_directory(source);
  const fs::path target = options.target.empty() || fs::is_directory(options.target)
                              ? fs::path(options.target)
                              : fetch_settings({.repo = options.target});
  const convert::Checkpoint checkpoint(local ? source : fetch_checkpoint({.repo = options.source}), target);
  checkpoint.write_gguf(options.output, checkpoint.recipe(options.type),
                        local ? convert::folder_name(source) : source.filename().string());
  log::info("wrote {} ({})", options.output.string(), format_bytes(fs::file_size(options.output)));
}

}  // namespace gallop
