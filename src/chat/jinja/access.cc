#include "chat/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

using Found = std::optional<Value>;

Found find_entry(const Dict& dict, const Value& key) {
  const Value* value = dict.find(key);
  return value != nullptr ? Found(*value) : std::nullopt;
}

Text substring(const Text& text, Integer begin, Integer end) {
  auto all = characters(text.view());
  const auto first = std::ranges::next(all.begin(), static_cast<ptrdiff_t>(begin));
  const auto last = std::ranges::next(first, static_cast<ptrdiff_t>(std::max(begin, end) - begin));
  const auto address = [&](auto at) { return at == all.end() ? text.view().data() + text.size() : (*at).data(); };
  return text.extract({address(first), address(last)});
}

Found find_item(const Value& object, const Value& key) {
  if (const auto* dict = object.as<Dict>()) return find_entry(*dict, key);
  if (!key.is_integer() || !(object.is<List>() || object.is<Text>())) return std::nullopt;
  const Integer size = length(object);
  const Integer index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return std::nullopt;
  if (const auto* list = object.as<List>()) return list->items[static_cast<size_t>(index)];
  return substring(object.text(), index, index + 1);
}

Found find_loop_attribute(const Loop& loop, std::string_view name) {
  const Values& items = loop.sequence.as<List>()->items;
  const Integer index = loop.index;
  const Integer size = items.size();
  if (name == "first") return index == 0;
  if (name == "last") return index == size - 1;
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "revindex0") return size - index - 1;
  if (name == "revindex") return size - index;
  if (name == "length") return size;
  if (name == "previtem" && index > 0) return items[loop.index - 1];
  if (name == "nextitem" && index < size - 1) return items[loop.index + 1];
  return std::nullopt;
}

Found find_attribute(const Value& object, const Value& name) {
  if (!name.is<Text>()) return std::nullopt;
  if (const Builtin method = find_method(object, name.text().view())) return Function{.call = method, .self = object};
  if (const auto* space = object.as<Namespace>()) return find_entry(*space->attributes, name);
  if (const auto* loop = object.as<Loop>()) return find_loop_attribute(*loop, name.text().view());
  return std::nullopt;
}

Value look_up(const Value& object, const Value& key, auto first_choice, auto second_choice) {
  if (object.is<Undefined>()) object.reject("something to look inside");
  Found found = first_choice(object, key);
  if (!found) found = second_choice(object, key);
  return found ? *std::move(found) : Value::missing(key);
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) { return look_up(object, name, find_attribute, find_item); }

Value get_item(const Value& object, const Value& key) { return look_up(object, key, find_item, find_attribute); }

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is<List>() && !object.is<Text>()) object.reject("a list or a string to slice");
  const Integer stride = step.is_given() ? step.integer() : 1;
  if (stride == 0) fail("a slice's step is zero");
  const Integer size = length(object);
  const Integer lowest = stride > 0 ? 0 : -1;
  const Integer highest = lowest + size;
  const auto resolve = [&](const Value& bound, Integer absent) {
    if (!bound.is_given()) return absent;
    return std::clamp(bound.integer() < 0 ? bound.integer() + size : bound.integer(), lowest, highest);
  };
  const Integer begin = resolve(start, stride > 0 ? lowest : highest);
  const Integer end = resolve(stop, stride > 0 ? highest : lowest);
  if (object.is<Text>() && stride == 1) return substring(object.text(), begin, end);

  const auto whole = object.iterate();
  List slice{.kind = whole->kind};
  for (Integer i = begin; stride > 0 ? i < end : i > end; i += stride) {
    slice.items.push_back(whole->items[static_cast<size_t>(i)]);
  }
  return object.is<Text>() ? Value(join(slice.items, Text())) : Value(std::move(slice));
}

Integer length(const Value& object) {
  if (const auto* text = object.as<Text>()) return std::ranges::distance(characters(text->view()));
  if (const auto* list = object.as<List>()) return list->items.size();
  if (const auto* dict = object.as<Dict>()) return dict->entries().size();
  if (!object.is<Undefined>()) object.reject("something with a length");
  return 0;
}

}  // namespace gallop::jinja
