#pragma once

#include <deque>
#include <string>
#include <variant>
#include <vector>

#include "chat/jinja/builtins.h"
#include "chat/jinja/value.h"

// The syntax tree. Names are string values, ready to be looked up.

namespace gallop::jinja {

struct Expression;
struct Statement;

// These point into the Program. A null expression is an absent one, and evaluates as undefined.
using Expr = const Expression*;
using Body = std::vector<const Statement*>;

using BinaryOperator = Value (*)(const Value&, const Value&);
using Comparator = bool (*)(const Value&, const Value&);

struct Literal {
  Value value;
};

struct Variable {
  Value name;
};

struct ListDisplay {
  std::vector<Expr> items;
  List::Kind kind;
};

struct DictDisplay {
  std::vector<std::pair<Expr, Expr>> entries;
};

// Arithmetic, and also `left.right` and `left[right]`.
struct Binary {
  BinaryOperator apply;
  Expr left;
  Expr right;
};

struct Slice {
  Expr object;
  Expr start;
  Expr stop;
  Expr step;
};

// A chain such as `a < b <= c`.
struct Comparison {
  Expr first;
  std::vector<std::pair<Comparator, Expr>> others;
};

struct Not {
  Expr operand;
};

// `or` stops at a left side that is true, `and` at one that is false.
struct ShortCircuit {
  bool stops_at;
  Expr left;
  Expr right;
};

struct Conditional {
  Expr condition;
  Expr if_true;
  Expr if_false;
};

struct Argument {
  enum class Kind { kPositional, kNamed, kSpreadList, kSpreadDict };

  Kind kind;
  Expr value;
  Value name;
};

struct Call {
  Expr callee;
  std::vector<Argument> arguments;
};

// A filter or a test. An unknown one is null, and fails only if it is reached: templates guard those of other engines.
struct Apply {
  std::string name;
  Builtin builtin;
  Expr operand;
  std::vector<Argument> arguments;
};

// What a body prints, as a string.
struct Capture {
  Body body;
};

struct Macro {
  struct Parameter {
    Value name;
    Expr fallback;
  };

  std::vector<Parameter> parameters;
  Body body;
};

struct Expression {
  std::variant<Literal, Variable, ListDisplay, DictDisplay, Binary, Slice, Comparison, Not, ShortCircuit, Conditional,
               Call, Apply, Capture, Macro>
      node;
};

// What is assigned to: a name, an attribute of the namespace of that name, or several parts to unpack into.
struct Target {
  Value name;
  Value attribute;
  std::vector<Target> parts;
};

struct Print {
  Expr value;
};

struct Assign {
  Target target;
  Expr value;
};

struct If {
  std::vector<std::pair<Expr, Body>> branches;
  Body otherwise;
};

struct For {
  Target target;
  Expr sequence;
  Expr filter;
  Body body;
  Body otherwise;
};

// How a statement ends; as a statement, `continue` or `break`.
enum class Flow { kOnward, kContinue, kBreak };

struct Statement {
  int line;
  std::variant<Print, Assign, If, For, Flow> node;
};

// It owns the nodes side by side, so that destroying a deep tree does not recurse.
struct Program {
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
  Body body;
};

}  // namespace gallop::jinja
