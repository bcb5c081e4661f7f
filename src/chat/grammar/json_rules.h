#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "chat/grammar/rules.h"
#include "chat/grammar/schema.h"

namespace gallop::ebnf {

enum class KeyOrder { kDeclared, kAny };

// Writes the rules for JSON texts that fit the parts of one schema. White space and digits are bounded.
class JsonRules {
 public:
  // `root` is where references lead. It must outlive this.
  JsonRules(Rules& rules, const Json& root, KeyOrder order);

  std::vector<FlatSchema> alternatives(const Json& schema) { return flatten(schema, root_, rules_); }

  std::string value(const Json& schema);
  std::string flat_value(const FlatSchema& schema);
  std::string object(const FlatSchema& schema);

 private:
  std::string any_value();
  std::string typed_value(const FlatSchema& schema, const std::string& type);
  std::string array(const FlatSchema& schema);
  std::string string(const FlatSchema& schema);
  std::optional<std::string> patterned_string(const std::string& pattern);
  std::string number(const FlatSchema& schema, bool integer);
  std::string other_key(const ObjectSchema& object, const Json& key_schema);

  // One item or more.
  std::string list(const std::string& item, size_t least, std::optional<size_t> most) const;
  std::string enclose(char open, const std::string& inside, bool may_be_empty, char close) const;

  Rules& rules_;
  const Json& root_;
  KeyOrder order_;
  std::string id_;  // Tells this schema's references from those of another.
  std::string space_;
  std::string comma_;
  std::string string_end_;  // All that follows the opening quote.
  int depth_ = 0;
};

}  // namespace gallop::ebnf
