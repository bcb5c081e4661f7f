#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/json.h"
#include "server/served_model.h"
#include "server/submission.h"

// How each API words its replies. `fields` are the request's options.
namespace gallop {

std::unique_ptr<ReplyFormat> native_format(const Json& fields, const Submission& submission, const ServedModel& model);
std::unique_ptr<ReplyFormat> completion_format(const Json& fields, const Submission& submission,
                                               const ServedModel& model);
std::unique_ptr<ReplyFormat> chat_format(const Json& fields, const Submission& submission, const ServedModel& model);
std::unique_ptr<ReplyFormat> messages_format(const ServedModel& model);
HttpReply messages_error(const ApiError& error);

// A tool of the Responses API, as its client knows it.
struct ClientTool {
  std::string name;
  std::string group;    // Its namespace, if any.
  bool custom = false;  // It takes free text, which the model writes as one string argument.
};

// `tools` are keyed by the names that the model knows.
std::unique_ptr<ReplyFormat> responses_format(const Json& fields, std::map<std::string, ClientTool> tools,
                                              const Submission& submission, const ServedModel& model);

}  // namespace gallop
