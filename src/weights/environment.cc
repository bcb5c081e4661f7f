#include "weights/environment.h"

#include <initializer_list>

#include "base/error.h"
#include "base/process.h"
#include "weights/json_node.h"
#include "weights/names.h"

namespace gallop::environment {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = environment_variable(name)) return value;
  }
  return std::nullopt;
}

// `below_hf_home` in HF_HOME, or else `below_caches` in the user's folder of caches.
std::optional<fs::path> cached(const fs::path& below_hf_home, const fs::path& below_caches) {
  if (const auto folder = first_set({"HF_HOME"})) return *folder / below_hf_home;
  if (const auto folder = first_set({"XDG_CACHE_HOME"})) return *folder / below_caches;
  if (const auto folder = home_folder()) return fs::path(*folder) / ".cache" / below_caches;
  return std::nullopt;
}

fs::path required(const std::optional<fs::path>& folder) {
  if (!folder) fail("there is no folder to keep models in: set HF_HOME");
  return *folder;
}

}  // namespace

fs::path hub_cache() {
  if (const auto folder = first_set({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) return *folder;
  return required(cached("hub", "huggingface/hub"));
}

fs::path conversion_cache() {
  if (const auto folder = first_set({"GALLOP_CACHE"})) return *folder;
  return required(cached("assets/gallop", "gallop"));
}

std::string hub_endpoint() {
  std::string address = first_set({"MODEL_ENDPOINT", "HF_ENDPOINT"}).value_or("https://huggingface.co");
  return address.erase(address.find_last_not_of('/') + 1);
}

std::string hub_token() {
  std::string token = first_set({"HF_TOKEN"}).value_or("");
  const auto file = cached("token", "huggingface/token");
  std::error_code unreadable;
  if (token.empty() && file && fs::exists(*file, unreadable)) token = read_text(*file);
  return token.erase(token.find_last_not_of(" \r\n") + 1);
}

bool hub_offline() {
  const std::string value = to_upper(first_set({"HF_HUB_OFFLINE"}).value_or(""));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::optional<std::string> certificate_file() { return first_set({"SSL_CERT_FILE"}); }

}  // namespace gallop::environment
