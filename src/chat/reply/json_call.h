#pragma once

#include <optional>
#include <string>

#include "chat/reply/call_reader.h"
#include "chat/tools/json_scanner.h"

namespace gallop {

// Reads {"name": ..., "arguments": ...} from just after its opening brace. The members may come in either order, and
// the second may be called "parameters". The arguments stream if the name came first.
class JsonCall : public CallReader {
 public:
  using CallReader::CallReader;

  Step feed(char byte) override;

 private:
  enum class State { kKey, kColon, kValue, kNext };
  enum class Member { kName, kArguments, kOther };

  Step read_key(char byte);
  Step read_value(char byte);
  Step end_member();
  Step end_object();
  void write_arguments(std::string_view text);

  State state_ = State::kKey;
  Member member_ = Member::kOther;
  JsonScanner scanner_;  // Of the present key or value.
  std::string text_;     // What it has copied, and we have not written.
  bool streaming_ = false;
  std::string name_;
  std::optional<std::string> early_arguments_;
};

}  // namespace gallop
