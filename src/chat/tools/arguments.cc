#include "chat/tools/arguments.h"

#include <string>

#include "base/error.h"
#include "chat/tools/json_scanner.h"

namespace gallop {
namespace {

Json salvage_json(std::string_view text) {
  JsonScanner scanner;
  std::string mended;
  mended.reserve(text.size());
  while (!text.empty() && scanner.feed(text.front(), mended)) text.remove_prefix(1);
  mended += scanner.closing();
  try {
    check_json_limits(mended, "a call's arguments");
  } catch (const Error&) {
    return {};
  }
  Json value = Json::parse(mended, nullptr, /*allow_exceptions=*/false);
  // The closing gives a key that has no value a null.
  if (!scanner.complete() && value.is_object() && !value.empty() && value.back().is_null()) {
    value.erase(std::prev(value.end()));
  }
  return value;
}

}  // namespace

Json parse_arguments(std::string_view text) {
  Json value = salvage_json(text);
  // Some clients and models encode the object twice.
  if (value.is_string()) value = salvage_json(value.get_ref<const std::string&>());
  return value.is_object() ? std::move(value) : Json::object();
}

}  // namespace gallop
