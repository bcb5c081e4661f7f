#pragma once

#include <string>
#include <string_view>

namespace gallop {

// Reads the first value of a JSON object, if it is a string, while the object's text is still arriving.
class StringArgument {
 public:
  // Takes more of the object, in whole characters, and returns more of the value.
  std::string feed(std::string_view json);

 private:
  enum class Place { kBeforeColon, kBeforeValue, kInValue, kAfterValue };

  void read_escape(std::string& value);

  Place place_ = Place::kBeforeColon;
  std::string escape_;  // Begun and not yet whole.
};

}  // namespace gallop
