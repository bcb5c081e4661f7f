#pragma once

#include <string>
#include <string_view>

namespace gallop {

// Checks one JSON value byte by byte, and copies it. It mends the slips that have one meaning: Python's True, False and
// None, and in strings raw control characters, unknown escapes and lone surrogates.
class JsonScanner {
 public:
  // False, with nothing changed, if no value goes on with this byte. White space around the value is not copied.
  bool feed(char byte, std::string& out);

  // Whether the bytes so far are a value.
  bool complete() const;
  // Whether they are one that cannot grow, as a number can.
  bool closed() const { return open_.empty() && state_ == State::kAfterValue; }
  // What would make a value of all that was copied.
  std::string closing() const;

 private:
  enum class State {
    kValue,
    kFirstItem,
    kFirstKey,
    kKey,
    kColon,
    kAfterValue,
    kString,
    kLiteral,
    kMinus,
    kZero,
    kDigits,
    kPoint,
    kFraction,
    kExponentMark,
    kExponentSign,
    kExponent,
  };

  bool read_structure(char byte, std::string& out);
  bool begin_value(char byte, std::string& out);
  bool read_number(char byte, std::string& out);
  bool read_literal(char byte, std::string& out);
  bool read_string(char byte, std::string& out);
  void end_unicode_escape(std::string& out);
  void replace_lone_surrogate(std::string& out);
  bool number_may_end() const;

  State state_ = State::kValue;
  std::string open_;  // The closing bracket of each open array and object, outermost first.
  bool in_key_ = false;
  std::string escape_;             // Unfinished, with its backslash.
  std::string surrogate_;          // The escape of a first half, until the second comes.
  std::string_view literal_rest_;  // As the model spells it.
  std::string_view literal_json_;  // As many bytes, as JSON spells them.
};

// Appends a byte as it is written inside a JSON string.
void append_json_escaped(char byte, std::string& out);
void append_json_escaped(std::string_view text, std::string& out);

}  // namespace gallop
