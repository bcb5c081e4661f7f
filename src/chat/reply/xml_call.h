#pragma once

#include <optional>
#include <string>

#include "chat/reply/call_reader.h"
#include "chat/reply/typed_value.h"

namespace gallop {

// Reads a call in Qwen's XML, from just after `<function=` to the end of `</function>`.
class XmlCall : public CallReader {
 public:
  using CallReader::CallReader;

  Step feed(char byte) override;
  void end_turn() override;

 private:
  enum class State { kName, kAfterName, kBody, kKey, kValueStart, kValue };

  // White space and closing tags that may end the value, or be a part of it.
  struct Tail {
    std::string text;
    std::optional<size_t> end;        // Where the value ends, if `<parameter=` or `</function>` comes next.
    std::optional<size_t> first_tag;  // Where it ends, if the turn does.
    bool closes_call = false;
  };

  Step read_name(char byte);
  void begin();
  void read_body(char byte);
  void read_key(char byte);
  void read_value(char byte);
  void read_tag_in_value(std::string_view tag);
  void write_value(std::string_view text);
  void release_tail();
  void end_value(size_t tail_size);
  void follow(std::string_view tag);

  State state_ = State::kName;
  std::string word_;  // The name, or a key.
  std::string tag_;   // The start of one.
  const Signature* signature_ = nullptr;
  std::optional<TypedValue> value_;
  bool needs_newline_ = false;  // Whether `</parameter>` must follow one to count.
  bool is_inline_ = false;      // Whether the value began on the line of its key.
  Tail tail_;
  std::string json_;  // Scratch.
};

}  // namespace gallop
