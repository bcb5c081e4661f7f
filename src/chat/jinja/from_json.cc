#include "chat/jinja/from_json.h"

#include <algorithm>

#include "base/error.h"

namespace gallop::jinja {
namespace {

constexpr int kMaxJsonNesting = 240;

// Some templates build a control token around the role, as in '<|' + role + '|>'.
bool is_usual_role(std::string_view key, const Json& value) {
  constexpr std::string_view kRoles[] = {"system", "developer", "user", "assistant", "tool"};
  return key == "role" && value.is_string() && std::ranges::contains(kRoles, value.get_ref<const std::string&>());
}

Value convert(const Json& json, int depth);

Dict convert_object(const Json& object, int depth) {
  Dict dict;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    dict.set(Text(key, /*quoted=*/true),
             is_usual_role(key, value) ? Text(value.get<std::string>()) : convert(value, depth + 1));
  }
  return dict;
}

Value convert(const Json& json, int depth) {
  if (depth > kMaxJsonNesting) fail("a value for the chat template is more than {} levels deep", kMaxJsonNesting);
  if (json.is_string()) return Text(json.get_ref<const std::string&>(), /*quoted=*/true);
  if (json.is_object()) return convert_object(json, depth);
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.items.push_back(convert(item, depth + 1));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned()) return Integer{json.get<uint64_t>()};
  if (json.is_number_integer()) return Integer{json.get<int64_t>()};
  if (json.is_number_float()) return json.get<double>();
  return None();
}

}  // namespace

Value from_json(const Json& json) { return convert(json, 0); }

Dict from_json_object(const Json& object) {
  if (!object.is_object()) fail("the chat template's variables must be an object");
  return convert_object(object, 0);
}

}  // namespace gallop::jinja
