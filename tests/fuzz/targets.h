#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gallop::fuzz {

// One of our parsers. Any input may throw an Error; any other exception, and any crash, is a fault.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> (*seeds)();  // Valid inputs to start from.
};

extern const Target kArchive;
extern const Target kGguf;
extern const Target kJinja;
extern const Target kReply;
extern const Target kSafetensors;

// Throws an Error that lists the names.
const Target& find_target(std::string_view name);
// Whether the target took the input without an Error.
bool try_input(const Target& target, std::string_view input);

// For parsers that take a path: writes a file into a folder that lasts until the program exits.
std::filesystem::path write_scratch(std::string_view name, std::string_view bytes);
std::string read_file(const std::filesystem::path& path);
// Reads both ends, so that a view outside its file shows.
void touch(std::span<const std::byte> bytes);

}  // namespace gallop::fuzz
