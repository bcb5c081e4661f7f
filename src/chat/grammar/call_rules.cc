#include "chat/grammar/call_rules.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <vector>

#include "chat/grammar/json_rules.h"
#include "chat/grammar/members.h"
#include "chat/grammar/schema.h"
#include "chat/reply/tags.h"

namespace gallop::ebnf {
namespace {

// The objects that may be a tool's arguments. A tool that lists no properties takes none.
std::vector<FlatSchema> argument_schemas(JsonRules& json, const Tool& tool) {
  std::vector<FlatSchema> schemas = json.alternatives(tool.parameters);
  std::erase_if(schemas, [](const FlatSchema& schema) {
    return schema.contains("type") && !std::ranges::contains(types_of(schema), "object");
  });
  if (schemas.empty()) schemas.push_back(Json::object());
  for (FlatSchema& schema : schemas) {
    if (tool.parameters.is_null() || schema.contains("properties")) schema.emplace("additionalProperties", false);
  }
  return schemas;
}

std::string json_call_start(const Tool& tool) { return std::format(R"({{"name": {},)", Json(tool.name).dump()); }

std::string json_call(Rules& rules, const Tool& tool, std::string_view arguments_key) {
  JsonRules json(rules, tool.parameters, KeyOrder::kAny);
  std::vector<std::string> choices;
  for (const FlatSchema& schema : argument_schemas(json, tool)) choices.push_back(json.object(schema));
  return std::format(R"({} {} "}}")", literal(std::format(R"({} "{}": )", json_call_start(tool), arguments_key)),
                     rules.add(one_of(choices)));
}

class XmlCall {
 public:
  XmlCall(Rules& rules, const Tool& tool) : rules_(rules), tool_(tool), json_(rules, tool.parameters, KeyOrder::kAny) {}

  std::string write() {
    std::vector<std::string> choices;
    for (const FlatSchema& schema : argument_schemas(json_, tool_)) choices.push_back(parameters(read_object(schema)));
    return std::format("{} {}", literal(std::format("{}>\n", tool_.name)), rules_.add(one_of(choices)));
  }

 private:
  std::string parameters(const ObjectSchema& object) {
    std::vector<Member> members;
    members.reserve(object.properties.size() + 1);
    for (const auto& [name, schema, required] : object.properties) {
      members.push_back(
          parameter(literal(name + ">"), schema, required ? Member::Count::kRequired : Member::Count::kOptional));
    }
    if (!object.others.empty()) {
      const Json& schema = object.others.size() == 1 ? object.others.front().value : Json();
      members.push_back(parameter(other_name(object), schema, Member::Count::kAny));
    }
    if (members.empty()) return std::string(kNothing);
    return std::format("({}){}", in_any_order(rules_, members, std::string(kNothing)),
                       has_required(members) ? "" : "?");
  }

  std::string other_name(const ObjectSchema& object) {
    std::vector<std::string> names = rules_.can_afford(0) ? object.names() : std::vector<std::string>();
    names.emplace_back();
    return avoiding(
        rules_, names,
        {.banned = "<>\n", .rest = rules_.add(R"([^<>\n]{0,64} ">")"), .end = R"(">")", .may_extend = true});
  }

  Member parameter(const std::string& name, const Json& schema, Member::Count count) {
    const auto with = [&](const std::string& value) {
      return rules_.add(std::format(R"("<parameter=" {} "\n" {})", name, value));
    };
    if (const auto typed = typed_value(schema)) return {with(std::format(R"({} "\n</parameter>\n")", *typed)), count};
    // A value ends only where the next tag follows. Where that tag is not allowed, the value may not hold its start
    // either: a model that tried it would otherwise be stopped at the last byte, with the rest stuck in the value.
    const auto raw = [&](const std::string& next, const std::string& end) {
      const std::string close = "\n</parameter>";
      const std::string text = rules_.text_without({close + next, close + "\n" + next, close + "\n\n" + next,
                                                    close + end, close + "\n" + end, close + "\n\n" + end});
      return with(std::format(R"(({} "\n")? "</parameter>" ("" | "\n" | "\n\n"))", text));
    };
    return {.rule = raw("<parameter=", "</function>"),
            .count = count,
            .before_more = raw("<parameter=", "</f"),
            .before_end = raw("<para", "</function>")};
  }

  // Nothing if the value may be any text.
  std::optional<std::string> typed_value(const Json& schema) {
    std::vector<std::string> choices;
    for (const FlatSchema& flat : json_.alternatives(schema)) {
      if (const auto values = values_of(flat)) {
        for (const Json& value : *values)
          choices.push_back(literal(value.is_string() ? value.get<std::string>() : value.dump()));
        continue;
      }
      const std::vector<std::string> types = types_of(flat);
      if (types.empty() || std::ranges::contains(types, "string")) return std::nullopt;
      choices.push_back(json_.flat_value(flat));
      // Qwen's templates print past calls as Python does.
      if (std::ranges::contains(types, "boolean")) choices.emplace_back(R"("True" | "False")");
      if (std::ranges::contains(types, "null")) choices.emplace_back(R"("None")");
    }
    if (choices.empty()) return std::nullopt;
    return rules_.add(one_of(choices));
  }

  Rules& rules_;
  const Tool& tool_;
  JsonRules json_;
};

// What may follow `<function=` in prose: anything that the parser would not take for a call. XGrammar goes through the
// vocabulary once for each string that a text excludes, so the names are not simply added to those.
std::optional<std::string> after_mention(Rules& rules, std::span<const Tool> tools) {
  constexpr size_t kMostNameBytes = 8192;  // Each costs a rule. With more, the tag always opens a call.
  std::vector<std::string> starts;
  for (size_t bytes = 0; const Tool& tool : tools) {
    bytes += tool.name.size();
    if (bytes > kMostNameBytes) return std::nullopt;
    for (const char next : {'\n', '\r', '<'}) starts.push_back(std::format("{}>{}", tool.name, next));
  }
  return avoiding(rules, std::move(starts), {.rest = std::string(kNothing), .may_extend = false});
}

}  // namespace

std::string tool_call(Rules& rules, std::span<const Tool> tools, ToolFormat format, bool may_be_bare) {
  const auto any_tool = [&](auto write) {
    return rules.add(one_of(tools | std::views::transform(write) | std::ranges::to<std::vector>()));
  };
  switch (format) {
    case ToolFormat::kQwenXml: {
      const std::string function =
          rules.add(std::format(R"("<function=" {} "</function>")",
                                any_tool([&](const Tool& tool) { return XmlCall(rules, tool).write(); })));
      const std::string wrapped = std::format(R"("<tool_call>" [ \n]? {} "\n</tool_call>")", function);
      return rules.add(may_be_bare ? std::format(R"({} | {} "\n</tool_call>"?)", wrapped, function) : wrapped);
    }
    case ToolFormat::kHermesJson:
      return rules.add(std::format(R"("<tool_call>" [ \n]? {} "\n</tool_call>")",
                                   any_tool([&](const Tool& tool) { return json_call(rules, tool, "arguments"); })));
    case ToolFormat::kLlamaJson:
      return rules.add(std::format("{}? {}", literal(kPythonTag),
                                   any_tool([&](const Tool& tool) { return json_call(rules, tool, "parameters"); })));
  }
  std::unreachable();
}

std::string text_without_calls(Rules& rules, std::span<const Tool> tools, ToolFormat format) {
  if (format != ToolFormat::kLlamaJson) {
    // Prose that mentions the tag goes on in some other way.
    std::vector<std::string_view> starts = {"<tool_call>\n",          "<tool_call> \n", "<tool_call><function=",
                                            "<tool_call> <function=", "<tool_call>{",   "<tool_call> {",
                                            "<tool_call>[{"};
    if (format == ToolFormat::kQwenXml) {
      if (const auto rest = after_mention(rules, tools)) return rules.text_without(starts, kFunctionOpen, *rest);
      starts.push_back(kFunctionOpen);
    }
    return rules.text_without(starts);
  }
  auto starts = tools | std::views::transform(json_call_start) | std::ranges::to<std::vector>();
  starts.emplace_back(kPythonTag);
  return avoiding(rules, starts, {.rest = rules.text_without({}), .end = std::string(kNothing), .may_extend = false});
}

}  // namespace gallop::ebnf
