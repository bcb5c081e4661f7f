#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "chat/jinja/text.h"
#include "tokenizer/hash_index.h"

namespace gallop::jinja {

// Wide enough for every integer in JSON, signed or not.
using Integer = __int128;

struct Arguments;
class Dict;
struct Function;
struct List;
struct Loop;

struct Undefined {
  std::shared_ptr<const Text> name;  // Of what was missing, if known.
};

struct None {};

// The one mutable kind of value. The interpreter owns the attributes, so a cycle leaks nothing.
struct Namespace {
  Dict* attributes;
};

// A Python value. Copies share their contents.
class Value {
 public:
  Value() = default;
  Value(None none) : data_(none) {}
  Value(std::same_as<bool> auto flag) : data_(flag) {}
  Value(Integer number) : data_(number) {}
  Value(std::same_as<double> auto number) : data_(number) {}
  Value(Namespace space) : data_(space) {}
  Value(Text text);
  Value(List list);
  Value(Dict dict);
  Value(Function function);
  Value(Loop loop);

  // What looking up `key` gives when nothing is there.
  static Value missing(const Value& key);

  // Null for a value of another kind.
  template <class T>
  const T* as() const {
    if constexpr (std::is_constructible_v<Data, std::in_place_type_t<std::shared_ptr<const T>>>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }
  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }
  // As in Python, a bool is an integer and an integer is a number.
  bool is_integer() const { return is<Integer>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  bool is_given() const { return !is<Undefined>() && !is<None>(); }
  bool is_true() const;

  // These throw for a value of another kind.
  Integer integer() const;
  double number() const;
  const Text& text() const;
  const Dict& dict() const;
  // What a loop over this visits.
  std::shared_ptr<const List> iterate() const;

  std::string_view type_name() const;
  // Throws an Error that says what was `wanted` in place of this.
  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  using Data = std::variant<Undefined, None, bool, Integer, double, Namespace, std::shared_ptr<const Text>,
                            std::shared_ptr<const List>, std::shared_ptr<const Dict>, std::shared_ptr<const Function>,
                            std::shared_ptr<const Loop>>;

  void nest_around(const Value& inner);

  Data data_;
  int nesting_ = 0;  // Limited, because destroying a value recurses.
};

using Values = MeteredVector<Value>;

struct List {
  // A generator stands for Python's lazy sequences, which have no length and are true even when empty.
  enum class Kind { kList, kTuple, kGenerator };

  Values items;
  Kind kind = Kind::kList;
};

// Keeps its keys in the order of their first insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  std::span<const Entry> entries() const { return entries_; }
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

 private:
  int32_t position_of(const Value& key) const;
  void index_last();

  MeteredVector<Entry> entries_;
  std::optional<HashIndex> index_;  // A few entries are quicker to scan.
};

struct Arguments {
  Values positional;
  Dict named;

  // The parameter with this place and name, or `fallback`.
  Value get(size_t position, std::string_view name, Value fallback = {}) const;
  Value require(size_t position, std::string_view name) const;
  // Without the first `count` positional arguments.
  Arguments after(size_t count) const;
  static constexpr size_t kNameOnly = SIZE_MAX;
};

// A global, a macro, or a method together with its object.
struct Function {
  std::function<Value(const Value& self, const Arguments& arguments)> call;
  Value self;
};

// The variable `loop`.
struct Loop {
  Value sequence;  // A List.
  size_t index;
};

bool operator==(const Value& a, const Value& b);

// Each entry as a tuple of key and value.
Values pairs_of(const Dict& dict);

}  // namespace gallop::jinja
