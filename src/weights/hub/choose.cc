#include "weights/hub/choose.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "weights/names.h"

namespace gallop::hub {
namespace {

bool is_model(const std::string& path) {
  constexpr std::array kCompanions{"mmproj", "imatrix", "mtp-", "dflash-", "dspark-", "eagle3-"};
  const std::string name = std::filesystem::path(path).filename();
  const auto split = SplitName::parse(name);
  return name.ends_with(".gguf") && (!split || split->number == 1) &&
         std::ranges::none_of(kCompanions, [&](const char* mark) { return name.contains(mark); });
}

// The quant must stand alone: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool is_named_after(std::string_view path, std::string_view quant) {
  const std::string name = "/" + to_upper(path);
  const std::string wanted = to_upper(quant);
  for (const char before : {'-', '.', '/'}) {
    if (name.contains(before + wanted + '.') || name.contains(before + wanted + '-')) return true;
  }
  return false;
}

std::optional<std::string> find_quant(const std::vector<std::string>& models, std::string_view quant) {
  const auto found = std::ranges::find_if(models, [&](const std::string& path) { return is_named_after(path, quant); });
  return found == models.end() ? std::nullopt : std::optional(*found);
}

}  // namespace

std::vector<std::string> model_files(const std::set<std::string>& paths) {
  return paths | std::views::filter(is_model) | std::ranges::to<std::vector>();
}

std::string choose_model(const std::vector<std::string>& models, std::string_view quant) {
  if (quant.empty()) return find_quant(models, "Q4_K_M").value_or(find_quant(models, "Q8_0").value_or(models.front()));
  if (const auto found = find_quant(models, quant)) return *found;
  fail("no GGUF is named after {}; there are {}", quant, join(models, ", "));
}

}  // namespace gallop::hub
