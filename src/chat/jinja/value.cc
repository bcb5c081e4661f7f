#include "chat/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace gallop::jinja {

namespace {

constexpr int kMaxNesting = 256;
constexpr size_t kLargestScannedDict = 8;

uint64_t hash(const Value& key) {
  if (const auto* text = key.as<Text>()) {
    Budget::spend_on_bytes(text->size());
    return std::hash<std::string_view>{}(text->view());
  }
  return key.is_number() ? std::hash<double>{}(key.number()) : 0;
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.entries().size() == b.entries().size() && std::ranges::all_of(a.entries(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

Value::Value(Text text) : data_(share(std::move(text))) {}

Value::Value(List list) {
  for (const Value& item : list.items) nest_around(item);
  data_ = share(std::move(list));
}

Value::Value(Dict dict) {
  for (const auto& [key, value] : dict.entries()) {
    nest_around(key);
    nest_around(value);
  }
  data_ = share(std::move(dict));
}

Value::Value(Function function) {
  nest_around(function.self);
  data_ = share(std::move(function));
}

Value::Value(Loop loop) {
  nest_around(loop.sequence);
  data_ = share(std::move(loop));
}

Value Value::missing(const Value& key) {
  Value undefined;
  if (key.is<Text>()) undefined.data_ = Undefined{std::get<std::shared_ptr<const Text>>(key.data_)};
  return undefined;
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (const auto* text = as<Text>()) return text->size() > 0;
  if (const auto* list = as<List>()) return !list->items.empty() || list->kind == List::Kind::kGenerator;
  if (const auto* dict = as<Dict>()) return !dict->entries().empty();
  return is_given();
}

Integer Value::integer() const {
  if (!is_integer()) reject("an integer");
  return is<bool>() ? *as<bool>() : *as<Integer>();
}

double Value::number() const {
  if (!is_number()) reject("a number");
  return is<double>() ? *as<double>() : static_cast<double>(integer());
}

const Text& Value::text() const {
  if (!is<Text>()) reject("a string");
  return *as<Text>();
}

const Dict& Value::dict() const {
  if (!is<Dict>()) reject("a mapping");
  return *as<Dict>();
}

std::shared_ptr<const List> Value::iterate() const {
  if (const auto* list = std::get_if<std::shared_ptr<const List>>(&data_)) {
    Budget::spend((*list)->items.size());
    return *list;
  }
  Values items;
  if (const auto* text = as<Text>()) {
    for (const std::string_view character : characters(text->view())) items.emplace_back(text->extract(character));
  } else if (const auto* dict = as<Dict>()) {
    for (const auto& [key, value] : dict->entries()) items.push_back(key);
  } else if (!is<Undefined>()) {
    reject("something to loop over");
  }
  return share(List{std::move(items)});
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, std::variant_size_v<Data>> kNames = {
      "undefined", "none",   "a boolean", "an integer", "a float", "a namespace",
      "a string",  "a list", "a mapping", "a function", "a loop"};
  return kNames[data_.index()];
}

void Value::reject(std::string_view wanted) const {
  const auto* undefined = as<Undefined>();
  if (undefined != nullptr && undefined->name) fail("'{:.100}' is undefined", undefined->name->view());
  fail("expected {}, but got {}", wanted, type_name());
}

void Value::nest_around(const Value& inner) {
  if (inner.nesting_ == kMaxNesting) fail("a value is nested more than {} levels deep", kMaxNesting);
  nesting_ = std::max(nesting_, inner.nesting_ + 1);
}

const Value* Dict::find(const Value& key) const {
  const int32_t position = position_of(key);
  return position == HashIndex::kAbsent ? nullptr : &entries_[position].second;
}

void Dict::set(const Value& key, Value value) {
  if (const int32_t position = position_of(key); position != HashIndex::kAbsent) {
    entries_[position].second = std::move(value);
    return;
  }
  entries_.emplace_back(key, std::move(value));
  if (entries_.size() > kLargestScannedDict) index_last();
}

int32_t Dict::position_of(const Value& key) const {
  const auto matches = [&](int32_t position) { return entries_[position].first == key; };
  if (index_) return index_->find(hash(key), matches);
  for (int32_t position = 0; position < std::ssize(entries_); ++position) {
    if (matches(position)) return position;
  }
  return HashIndex::kAbsent;
}

void Dict::index_last() {
  const size_t last = entries_.size() - 1;
  const bool outgrown = !index_ || std::has_single_bit(last);
  if (outgrown) index_.emplace(2 * last);
  for (size_t i = outgrown ? 0 : last; i <= last; ++i) index_->insert(hash(entries_[i].first), static_cast<int32_t>(i));
}

Value Arguments::get(size_t position, std::string_view name, Value fallback) const {
  if (position < positional.size()) return positional[position];
  Budget::spend(named.entries().size());
  for (const auto& [key, value] : named.entries()) {
    if (key.text().view() == name) return value;
  }
  return fallback;
}

Value Arguments::require(size_t position, std::string_view name) const {
  if (position >= positional.size() && named.find(Text(name)) == nullptr) fail("the argument '{}' is missing", name);
  return get(position, name);
}

Arguments Arguments::after(size_t count) const {
  return {.positional = Values(positional.begin() + std::min(count, positional.size()), positional.end()),
          .named = named};
}

bool operator==(const Value& a, const Value& b) {
  if (a.is<Text>() && b.is<Text>()) {
    Budget::spend_on_bytes(a.text().size() == b.text().size() ? a.text().size() : 0);
    return a.text().view() == b.text().view();
  }
  const Budget::Level level;
  if (a.is_integer() && b.is_integer()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type_name() != b.type_name()) return false;
  if (const auto* list = a.as<List>()) return list->kind == b.as<List>()->kind && list->items == b.as<List>()->items;
  if (const auto* dict = a.as<Dict>()) return equal_dicts(*dict, b.dict());
  if (const auto* space = a.as<Namespace>()) return space->attributes == b.as<Namespace>()->attributes;
  return a.as<Function>() == b.as<Function>() && a.as<Loop>() == b.as<Loop>();
}

Values pairs_of(const Dict& dict) {
  Values pairs;
  for (const auto& [key, value] : dict.entries()) pairs.emplace_back(List{{key, value}, List::Kind::kTuple});
  return pairs;
}

}  // namespace gallop::jinja
