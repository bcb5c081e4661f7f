#pragma once

#include <string>
#include <string_view>

#include "chat/tools/json_scanner.h"
#include "chat/tools/signatures.h"

namespace gallop {

// Turns the raw text of one XML parameter into a member of a JSON object, as the text arrives. The value is JSON if
// the schema allows that and the text parses, and else a string.
class TypedValue {
 public:
  TypedValue(std::string_view key, Parameter parameter);

  void feed(char byte, std::string& out);
  void finish(std::string& out);

 private:
  enum class Mode { kUndecided, kString, kJson };

  bool may_be(JsonTypes types) const;
  void become_string(std::string& out);

  std::string key_;  // Quoted, with its colon.
  Parameter parameter_;
  Mode mode_ = Mode::kUndecided;
  JsonScanner scanner_;
  std::string raw_;   // Kept unless the value is a string.
  std::string json_;  // Not yet written.
};

}  // namespace gallop
