#include "targets.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace gallop::fuzz {
namespace {

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path = std::filesystem::temp_directory_path() / std::format("gallop-fuzz-{}", getpid());
};

}  // namespace

const Target& find_target(std::string_view name) {
  static constexpr std::array kTargets = {&kArchive, &kGguf, &kJinja, &kReply, &kSafetensors};
  for (const Target* target : kTargets) {
    if (target->name == name) return *target;
  }
  fail("the fuzz targets are {}", join(kTargets | std::views::transform(&Target::name), ", "));
}

bool try_input(const Target& target, std::string_view input) {
  try {
    target.run(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::filesystem::path write_scratch(std::string_view name, std::string_view bytes) {
  static const ScratchFolder folder;
  std::filesystem::path path = folder.path / name;
  // Some file systems flush a file that is truncated and written again.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void touch(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  [[maybe_unused]] const volatile std::byte ends = bytes.front() ^ bytes.back();
}

}  // namespace gallop::fuzz
