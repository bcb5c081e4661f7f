#pragma once

#include <vector>

#include "chat/jinja/cursor.h"
#include "chat/jinja/syntax.h"

namespace gallop::jinja {

class ExpressionParser {
 public:
  ExpressionParser(Cursor& cursor, Program& program) : cursor_(cursor), program_(program) {}

  // Where a trailing `if` belongs to the statement, as in a `for`, it is not `conditional`.
  Expr parse_expression(bool conditional = true);
  // One expression, or several with commas.
  Expr parse_tuple(bool conditional = true);
  // Any filters and tests that follow.
  Expr parse_filters(Expr operand);
  // A filter without its bar.
  Expr parse_filter(Expr operand);

  Expr make(auto node) { return &program_.expressions.emplace_back(std::move(node)); }

 private:
  Expr parse_or();
  Expr parse_and();
  Expr parse_not();
  Expr parse_comparison();
  Comparator accept_comparator();
  Expr parse_binary(int precedence);
  Expr parse_signed();
  Expr parse_primary();
  Expr parse_name();
  Expr parse_number();
  Expr parse_list();
  Expr parse_dict();
  Expr parse_postfix(Expr object);
  Expr parse_subscript(Expr object);
  Expr parse_test(Expr operand);
  std::vector<Argument> parse_arguments();
  Argument parse_argument();

  Cursor& cursor_;
  Program& program_;
};

}  // namespace gallop::jinja
