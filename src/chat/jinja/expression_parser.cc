#include "chat/jinja/expression_parser.h"

#include "chat/jinja/access.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

using Kind = Lexeme::Kind;

struct Infix {
  std::string_view symbol;
  int precedence;
  BinaryOperator apply;
};

// In Jinja they all group to the left, `**` included.
constexpr Infix kInfixes[] = {{"+", 0, add},    {"-", 0, subtract},      {"~", 1, concatenate}, {"*", 2, multiply},
                              {"/", 2, divide}, {"//", 2, floor_divide}, {"%", 2, modulo},      {"**", 3, power}};

constexpr std::pair<std::string_view, Comparator> kComparators[] = {
    {"==", is_equal},   {"!=", is_unequal},  {"<", is_less}, {">", is_greater},
    {"<=", is_at_most}, {">=", is_at_least}, {"in", is_in}};

// Unlike `*`, it takes only numbers.
Value apply_sign(const Value& sign, const Value& number) {
  if (!number.is_number()) number.reject("a number");
  return multiply(sign, number);
}

}  // namespace

Expr ExpressionParser::parse_expression(bool conditional) {
  const Budget::Level level;
  Expr result = parse_or();
  while (conditional && cursor_.accept("if")) {
    const Expr condition = parse_or();
    result = make(Conditional{condition, result, cursor_.accept("else") ? parse_expression() : nullptr});
  }
  return result;
}

Expr ExpressionParser::parse_tuple(bool conditional) {
  const Expr first = parse_expression(conditional);
  if (!cursor_.at(",")) return first;
  ListDisplay tuple{{first}, List::Kind::kTuple};
  while (cursor_.accept(",") && !cursor_.at(")") && !cursor_.at("}}") && !cursor_.at("%}")) {
    tuple.items.push_back(parse_expression(conditional));
  }
  return make(std::move(tuple));
}

Expr ExpressionParser::parse_or() {
  Expr left = parse_and();
  while (cursor_.accept("or")) left = make(ShortCircuit{true, left, parse_and()});
  return left;
}

Expr ExpressionParser::parse_and() {
  Expr left = parse_not();
  while (cursor_.accept("and")) left = make(ShortCircuit{false, left, parse_not()});
  return left;
}

Expr ExpressionParser::parse_not() {
  const Budget::Level level;
  return cursor_.accept("not") ? make(Not{parse_not()}) : parse_comparison();
}

Expr ExpressionParser::parse_comparison() {
  Comparison chain{.first = parse_binary(0)};
  while (const Comparator comparator = accept_comparator()) chain.others.emplace_back(comparator, parse_binary(0));
  return chain.others.empty() ? chain.first : make(std::move(chain));
}

Comparator ExpressionParser::accept_comparator() {
  for (const auto& [word, comparator] : kComparators) {
    if (cursor_.accept(word)) return comparator;
  }
  return cursor_.at("in", 1) && cursor_.accept("not") && cursor_.accept("in") ? is_not_in : nullptr;
}

// Takes the operators that bind at least this tightly.
Expr ExpressionParser::parse_binary(int precedence) {
  Expr left = parse_filters(parse_signed());
  const auto applies = [&](const Infix& infix) { return infix.precedence >= precedence && cursor_.at(infix.symbol); };
  for (const Infix* infix = nullptr; (infix = std::ranges::find_if(kInfixes, applies)) != std::end(kInfixes);) {
    cursor_.take();
    left = make(Binary{infix->apply, left, parse_binary(infix->precedence + 1)});
  }
  return left;
}

Expr ExpressionParser::parse_signed() {
  const Budget::Level level;
  if (!cursor_.at("-") && !cursor_.at("+")) return parse_postfix(parse_primary());
  const Expr sign = make(Literal{Integer{cursor_.take() == "-" ? -1 : 1}});
  return make(Binary{apply_sign, sign, parse_signed()});
}

Expr ExpressionParser::parse_primary() {
  if (cursor_.at(Kind::kName)) return parse_name();
  if (cursor_.at(Kind::kNumber)) return parse_number();
  if (cursor_.at(Kind::kString)) {
    Text text;
    while (cursor_.at(Kind::kString)) text.append(cursor_.take());
    return make(Literal{std::move(text)});
  }
  if (cursor_.accept("[")) return parse_list();
  if (cursor_.accept("{")) return parse_dict();
  if (!cursor_.accept("(")) cursor_.reject("an expression");
  const Expr inner = cursor_.at(")") ? make(ListDisplay{{}, List::Kind::kTuple}) : parse_tuple();
  cursor_.expect(")");
  return inner;
}

Expr ExpressionParser::parse_name() {
  const std::string& name = cursor_.take();
  if (name == "true" || name == "True") return make(Literal{true});
  if (name == "false" || name == "False") return make(Literal{false});
  if (name == "none" || name == "None") return make(Literal{None()});
  return make(Variable{Text(name)});
}

Expr ExpressionParser::parse_number() {
  const std::string& text = cursor_.take();
  std::optional<Value> number;
  if (text.starts_with("0x")) {
    number = parse_integer(text.substr(2), 16);
  } else if (text.find_first_of(".eE") != std::string::npos) {
    number = parse_float(text);
  } else {
    number = parse_integer(text, 10);
  }
  if (!number) fail("the number {:.40} is malformed or too large", text);
  return make(Literal{*number});
}

Expr ExpressionParser::parse_list() {
  ListDisplay list{{}, List::Kind::kList};
  cursor_.each_until("]", [&] { list.items.push_back(parse_expression()); });
  return make(std::move(list));
}

Expr ExpressionParser::parse_dict() {
  DictDisplay dict;
  cursor_.each_until("}", [&] {
    const Expr key = parse_expression();
    cursor_.expect(":");
    dict.entries.emplace_back(key, parse_expression());
  });
  return make(std::move(dict));
}

Expr ExpressionParser::parse_postfix(Expr object) {
  while (true) {
    if (cursor_.accept(".")) {
      const Expr key = cursor_.at(Kind::kNumber) ? parse_number() : make(Literal{Text(cursor_.expect_name())});
      object = make(Binary{get_attribute, object, key});
    } else if (cursor_.accept("[")) {
      object = parse_subscript(object);
      cursor_.expect("]");
    } else if (cursor_.at("(")) {
      object = make(Call{object, parse_arguments()});
    } else {
      return object;
    }
  }
}

Expr ExpressionParser::parse_subscript(Expr object) {
  const Expr start = cursor_.at(":") ? nullptr : parse_tuple();
  if (!cursor_.accept(":")) return make(Binary{get_item, object, start});
  const auto parse_bound = [&] { return cursor_.at(":") || cursor_.at("]") ? nullptr : parse_expression(); };
  const Expr stop = parse_bound();
  return make(Slice{object, start, stop, cursor_.accept(":") ? parse_bound() : nullptr});
}

Expr ExpressionParser::parse_filters(Expr operand) {
  while (cursor_.at("|") || cursor_.at("is")) {
    operand = cursor_.take() == "|" ? parse_filter(operand) : parse_test(operand);
  }
  return operand;
}

Expr ExpressionParser::parse_filter(Expr operand) {
  const std::string& name = cursor_.expect_name();
  return make(Apply{name, find_filter(name), operand, parse_arguments()});
}

Expr ExpressionParser::parse_test(Expr operand) {
  const bool negated = cursor_.accept("not");
  const std::string& name = cursor_.expect_name();
  Apply test{name, find_test(name), operand};
  const bool ends = cursor_.at("else") || cursor_.at("or") || cursor_.at("and");
  if (cursor_.at("(")) {
    test.arguments = parse_arguments();
  } else if (cursor_.at("[") || cursor_.at("{") || (!cursor_.at(Kind::kSymbol) && !ends)) {
    // One argument needs no parentheses, as in `n is divisibleby 3`.
    test.arguments.push_back({Argument::Kind::kPositional, parse_postfix(parse_primary())});
  }
  const Expr applied = make(std::move(test));
  return negated ? make(Not{applied}) : applied;
}

// There are none unless a parenthesis follows.
std::vector<Argument> ExpressionParser::parse_arguments() {
  std::vector<Argument> arguments;
  if (cursor_.accept("(")) cursor_.each_until(")", [&] { arguments.push_back(parse_argument()); });
  return arguments;
}

Argument ExpressionParser::parse_argument() {
  if (cursor_.accept("*")) return {Argument::Kind::kSpreadList, parse_expression()};
  if (cursor_.accept("**")) return {Argument::Kind::kSpreadDict, parse_expression()};
  if (!cursor_.at("=", 1)) return {Argument::Kind::kPositional, parse_expression()};
  const Text name(cursor_.expect_name());
  cursor_.expect("=");
  return {Argument::Kind::kNamed, parse_expression(), name};
}

}  // namespace gallop::jinja
