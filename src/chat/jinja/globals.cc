#include <array>
#include <ctime>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/refusal.h"

namespace gallop::jinja {

namespace {

constexpr size_t kLongestTime = 1024;
// The limit of Jinja's sandbox.
constexpr size_t kMaxRange = 100'000;

Value dict(const Value& /*self*/, const Arguments& arguments) { return make_dict(arguments); }

Value raise_exception(const Value& /*self*/, const Arguments& arguments) {
  throw Refusal(std::string(to_text(arguments.require(0, "message")).view()));
}

Value range(const Value& /*self*/, const Arguments& arguments) {
  const bool has_start = arguments.positional.size() > 1;
  const Integer start = has_start ? arguments.positional[0].integer() : 0;
  const Integer stop = arguments.require(has_start ? 1 : 0, "stop").integer();
  const Integer step = arguments.get(2, "step", Integer{1}).integer();
  if (step == 0) fail("a range's step is zero");
  List numbers;
  for (Integer i = start; step > 0 ? i < stop : i > stop; i += step) {
    if (numbers.items.size() == kMaxRange) fail("a range has more than {} numbers", kMaxRange);
    numbers.items.emplace_back(i);
  }
  return numbers;
}

Value strftime_now(const Value& /*self*/, const Arguments& arguments) {
  const Value format = arguments.require(0, "format");
  Budget::spend(kLongestTime + format.text().size());
  return Text(local_time(std::string(format.text().view())), !format.text().quoted().empty());
}

constexpr NamedBuiltin kGlobals[] = {
    {"dict", dict}, {"raise_exception", raise_exception}, {"range", range}, {"strftime_now", strftime_now}};

}  // namespace

std::span<const NamedBuiltin> global_functions() { return kGlobals; }

std::string local_time(const std::string& format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, kLongestTime> buffer{};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), format.c_str(), &local)};
}

Dict make_dict(const Arguments& arguments) {
  Dict dict;
  for (const Value& source : arguments.positional) {
    const Values pairs = source.is<Dict>() ? pairs_of(source.dict()) : source.iterate()->items;
    for (const Value& pair : pairs) dict.set(get_item(pair, Integer{0}), get_item(pair, Integer{1}));
  }
  for (const auto& [name, value] : arguments.named.entries()) dict.set(name, value);
  return dict;
}

}  // namespace gallop::jinja
