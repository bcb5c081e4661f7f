#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// All give lower-case hexadecimal.
namespace gallop {

std::string sha256(std::string_view text);
std::string sha256_of_file(const std::filesystem::path& path);

// Git's name for the file's content.
std::string git_hash_of_file(const std::filesystem::path& path);

}  // namespace gallop
