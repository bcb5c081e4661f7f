#include "weights/hub/choose.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "weights/names.h"

namespace gallop::hub {
namespace {

constexpr std::string_view kUsualQuant = "Q4_K_M";
constexpr const char* kProjectorMark = "mmproj";
constexpr std::array kDrafterMarks{"mtp-", "dspark-", "dflash-", "eagle3-"};  // In the order of Companion.

bool is_first_gguf(std::string_view path) {
  const auto split = SplitName::parse(path);
  return path.ends_with(".gguf") && (!split || split->number == 1);
}

bool is_marked(const std::string& path, std::string_view mark) {
  const std::string name = std::filesystem::path(path).filename().string();
  if (mark == "mtp-") return name.contains(mark);  // In capitals, it marks a model that holds its MTP block.
  const std::string lower = lower_case(name);
  return lower.contains(mark) || (mark == "dflash-" && lower.contains("dflash2-"));
}

bool is_model(const std::string& path) {
  const auto has = [&](const char* mark) { return is_marked(path, mark); };
  return is_first_gguf(path) && !has(kProjectorMark) && !has("imatrix") && std::ranges::none_of(kDrafterMarks, has);
}

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

struct Quant {
  std::string name;
  int bits = 16;  // A file that names no quant is taken to have none.
};

// The last word of a path that looks like a quant.
Quant quant_of(std::string_view path) {
  constexpr auto kFamilies = std::to_array<std::string_view>({"Q", "IQ", "TQ", "PQ", "PTQ", "F", "BF", "MXFP", "NVFP"});
  std::string words = to_upper(path);
  std::ranges::replace_if(words, [](char c) { return c == '.' || c == '/'; }, '-');
  Quant quant;
  for (const auto letters : std::views::split(words, '-')) {
    const std::string_view word(letters);
    const size_t digits = word.find_first_of("123456789");
    if (digits != word.npos && std::ranges::contains(kFamilies, word.substr(0, digits))) {
      quant = {std::string(word), leading_number(word.substr(digits))};
    }
  }
  return quant;
}

// `distance` is that of a file's folder, or nothing if the file is out of reach.
template <class Distance>
std::optional<std::string> nearest_file(const std::set<std::string>& paths, const char* mark, const Quant& wanted,
                                        const Distance& distance) {
  const auto rank = [&](const std::string& path) {
    const Quant quant = quant_of(path);
    return std::tuple(distance(path), quant.name != wanted.name, std::abs(quant.bits - wanted.bits));
  };
  auto files = paths | std::views::filter([&](const std::string& path) {
                 return is_first_gguf(path) && is_marked(path, mark) && distance(path);
               });
  return files.empty() ? std::nullopt : std::optional(std::ranges::min(files, {}, rank));
}

template <class Distance>
std::optional<std::string> nearest_drafter(const std::set<std::string>& paths, std::span<const Companion> kinds,
                                           const Quant& wanted, const Distance& distance) {
  for (const Companion kind : kinds) {
    if (auto found = nearest_file(paths, kDrafterMarks.at(std::to_underlying(kind)), wanted, distance)) return found;
  }
  return std::nullopt;
}

// Only the model's own folder and those above it are within reach.
auto distance_from(const std::string& model) {
  return [&model](std::string_view path) {
    const std::string_view folder = folder_of(path);
    return model.starts_with(folder) ? std::optional(model.size() - folder.size()) : std::nullopt;
  };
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
  if (quant.empty())
    return find_quant(models, kUsualQuant).value_or(find_quant(models, "Q8_0").value_or(models.front()));
  if (const auto found = find_quant(models, quant)) return *found;
  fail("no GGUF is named after {}; there are {}", quant, join(models, ", "));
}

std::optional<std::string> choose_companion(const std::set<std::string>& paths, std::span<const Companion> kinds,
                                            const std::string& model) {
  return nearest_drafter(paths, kinds, quant_of(model), distance_from(model));
}

std::optional<std::string> choose_projector(const std::set<std::string>& paths, const std::string& model) {
  return nearest_file(paths, kProjectorMark, quant_of(model), distance_from(model));
}

std::optional<std::string> choose_drafter(const std::set<std::string>& paths, std::span<const Companion> kinds,
                                          std::string_view quant) {
  return nearest_drafter(paths, kinds, quant_of(quant.empty() ? kUsualQuant : quant),
                         [](std::string_view) { return std::optional(0); });
}

}  // namespace gallop::hub
