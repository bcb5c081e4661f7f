#include "weights/locate.h"

#include "weights/convert/checkpoint.h"
#include "weights/convert/conversion_cache.h"

namespace gallop {

std::filesystem::path local_model(const std::filesystem::path& path) {
  std::error_code unreadable;  // Left for whoever opens the file to report.
  if (!std::filesystem::is_directory(path, unreadable)) return path;
  return convert::converted(
      {.folder = path, .origin = std::filesystem::canonical(path).string(), .name = convert::folder_name(path)});
}

}  // namespace gallop
