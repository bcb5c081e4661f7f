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

bool is_on(const char* name) {
  const std::string value = to_upper(environment_variable(name).value_or(""));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

// No shell expands the ~ of a path in a service's unit or a launcher's settings, so huggingface_hub does.
std::optional<fs::path> first_path(std::initializer_list<const char*> names) {
  const auto path = first_set(names);
  const auto home = home_folder();
  if (path && home && (*path == "~" || path->starts_with("~/"))) return *home + path->substr(1);
  return path;
}

// `below_hf_home` in HF_HOME, or else `below_caches` in the user's folder of caches.
std::optional<fs::path> cached(const fs::path& below_hf_home, const fs::path& below_caches) {
  if (const auto folder = first_path({"HF_HOME"})) return *folder / below_hf_home;
  if (const auto folder = first_path({"XDG_CACHE_HOME"})) return *folder / below_caches;
  if (const auto folder = home_folder()) return fs::path(*folder) / ".cache" / below_caches;
  return std::nullopt;
}

fs::path required(const std::optional<fs::path>& folder) {
  if (!folder) fail("there is no folder to keep models in: set HF_HOME");
  return *folder;
}

}  // namespace

fs::path hub_cache() {
  if (const auto folder = first_path({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) return *folder;
  return required(cached("hub", "huggingface/hub"));
}

fs::path conversion_cache() {
  if (const auto folder = first_path({"GALLOP_CACHE"})) return *folder;
  return required(cached("assets/gallop", "gallop"));
}

std::string hub_endpoint() {
  std::string address = first_set({"MODEL_ENDPOINT", "HF_ENDPOINT"}).value_or("https://huggingface.co");
  return address.erase(address.find_last_not_of('/') + 1);
}

std::string hub_token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  const auto file = first_path({"HF_TOKEN_PATH"}).or_else([] { return cached("token", "huggingface/token"); });
  std::error_code unreadable;
  if (token.empty() && file && fs::exists(*file, unreadable)) token = read_text(*file);
  token.erase(0, token.find_first_not_of(" \r\n"));
  return token.erase(token.find_last_not_of(" \r\n") + 1);
}

bool hub_offline() { return is_on("HF_HUB_OFFLINE"); }

std::optional<std::string> certificate_file() { return first_set({"SSL_CERT_FILE"}); }

}  // namespace gallop::environment
