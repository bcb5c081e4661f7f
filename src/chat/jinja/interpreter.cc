#include "chat/jinja/interpreter.h"

#include <list>

#include "chat/jinja/access.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/refusal.h"

namespace gallop::jinja {

namespace {

// The template has one, and so does each pass of a loop, call of a macro and captured block.
struct Scope {
  std::shared_ptr<Scope> parent;
  Dict variables;
};

// Where a statement runs and prints.
struct Frame {
  std::shared_ptr<Scope> scope;
  Text& out;

  Frame inner(Text& inner_out) const { return {share(Scope{.parent = scope}), inner_out}; }
};

void assign(const Target& target, const Value& value, Scope& scope);

Value look_up(const Value& name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent.get()) {
    Budget::spend(1);
    if (const Value* value = scope->variables.find(name)) return *value;
  }
  return Value::missing(name);
}

void unpack(std::span<const Target> parts, const Value& value, Scope& scope) {
  const auto sequence = value.iterate();
  if (sequence->items.size() != parts.size()) {
    fail("expected {} values to unpack, but got {}", parts.size(), sequence->items.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) assign(parts[i], sequence->items[i], scope);
}

void assign(const Target& target, const Value& value, Scope& scope) {
  if (!target.parts.empty()) return unpack(target.parts, value, scope);
  if (!target.attribute.is_given()) return scope.variables.set(target.name, value);
  const Value object = look_up(target.name, scope);
  if (!object.is<Namespace>()) object.reject("a namespace to assign to");
  object.as<Namespace>()->attributes->set(target.attribute, value);
}

class Interpreter {
 public:
  Text run(const Program& program, Dict variables) {
    Text out;
    const auto given = share(Scope{.parent = share(Scope{.variables = globals()}), .variables = std::move(variables)});
    execute(program.body, {given, out});
    return out;
  }

  int line() const { return line_; }

 private:
  Dict globals() {
    Dict functions;
    for (const auto& [name, call] : global_functions()) functions.set(Text(name), Function{call});
    functions.set(Text("namespace"), Function{[this](const Value&, const Arguments& arguments) -> Value {
                    return Namespace{&namespaces_.emplace_back(make_dict(arguments))};
                  }});
    return functions;
  }

  Flow execute(const Body& body, const Frame& frame) {
    const Budget::Level level;
    for (const Statement* statement : body) {
      line_ = statement->line;
      const Flow flow = std::visit([&](const auto& node) { return execute(node, frame); }, statement->node);
      if (flow != Flow::kOnward) return flow;
    }
    return Flow::kOnward;
  }

  static Flow execute(Flow jump, const Frame& /*frame*/) { return jump; }

  Flow execute(const Print& node, const Frame& frame) {
    print(evaluate(node.value, frame), frame.out);
    return Flow::kOnward;
  }

  Flow execute(const Assign& node, const Frame& frame) {
    assign(node.target, evaluate(node.value, frame), *frame.scope);
    return Flow::kOnward;
  }

  Flow execute(const If& node, const Frame& frame) {
    for (const auto& [condition, body] : node.branches) {
      if (evaluate(condition, frame).is_true()) return execute(body, frame);
    }
    return execute(node.otherwise, frame);
  }

  Flow execute(const For& node, const Frame& frame) {
    const Value sequence = select_items(node, frame);
    const Values& items = sequence.as<List>()->items;
    for (size_t index = 0; index < items.size(); ++index) {
      const Frame pass = frame.inner(frame.out);
      assign(node.target, items[index], *pass.scope);
      pass.scope->variables.set(loop_name_, Loop{sequence, index});
      if (execute(node.body, pass) == Flow::kBreak) break;
    }
    return items.empty() ? execute(node.otherwise, frame.inner(frame.out)) : Flow::kOnward;
  }

  Value select_items(const For& node, const Frame& frame) {
    List list = *evaluate(node.sequence, frame).iterate();
    if (node.filter == nullptr) return list;
    const Frame trial = frame.inner(frame.out);
    std::erase_if(list.items, [&](const Value& item) {
      assign(node.target, item, *trial.scope);
      return !evaluate(node.filter, trial).is_true();
    });
    return list;
  }

  Value evaluate(Expr expression, const Frame& frame) {
    if (expression == nullptr) return {};
    const Budget::Level level;
    return std::visit([&](const auto& node) { return evaluate(node, frame); }, expression->node);
  }

  static Value evaluate(const Literal& node, const Frame& /*frame*/) { return node.value; }

  static Value evaluate(const Variable& node, const Frame& frame) { return look_up(node.name, *frame.scope); }

  Value evaluate(const ListDisplay& node, const Frame& frame) {
    List list{.kind = node.kind};
    for (const Expr item : node.items) list.items.push_back(evaluate(item, frame));
    return list;
  }

  Value evaluate(const DictDisplay& node, const Frame& frame) {
    Dict dict;
    for (const auto& [key, value] : node.entries) {
      const Value evaluated_key = evaluate(key, frame);
      dict.set(evaluated_key, evaluate(value, frame));
    }
    return dict;
  }

  Value evaluate(const Binary& node, const Frame& frame) {
    const Value left = evaluate(node.left, frame);
    return node.apply(left, evaluate(node.right, frame));
  }

  Value evaluate(const Slice& node, const Frame& frame) {
    const Value object = evaluate(node.object, frame);
    const Value start = evaluate(node.start, frame);
    const Value stop = evaluate(node.stop, frame);
    return get_slice(object, start, stop, evaluate(node.step, frame));
  }

  Value evaluate(const Comparison& node, const Frame& frame) {
    Value left = evaluate(node.first, frame);
    for (const auto& [holds, operand] : node.others) {
      Value right = evaluate(operand, frame);
      if (!holds(left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Value evaluate(const Not& node, const Frame& frame) { return !evaluate(node.operand, frame).is_true(); }

  Value evaluate(const ShortCircuit& node, const Frame& frame) {
    const Value left = evaluate(node.left, frame);
    return left.is_true() == node.stops_at ? left : evaluate(node.right, frame);
  }

  Value evaluate(const Conditional& node, const Frame& frame) {
    return evaluate(evaluate(node.condition, frame).is_true() ? node.if_true : node.if_false, frame);
  }

  Value evaluate(const Call& node, const Frame& frame) {
    const Value callee = evaluate(node.callee, frame);
    const auto* function = callee.as<Function>();
    if (function == nullptr) callee.reject("something to call");
    return function->call(function->self, evaluate(node.arguments, frame));
  }

  Value evaluate(const Apply& node, const Frame& frame) {
    if (node.builtin == nullptr) fail("there is no filter or test named '{:.100}'", node.name);
    const Value operand = evaluate(node.operand, frame);
    return node.builtin(operand, evaluate(node.arguments, frame));
  }

  Value evaluate(const Capture& node, const Frame& frame) {
    Text out;
    execute(node.body, frame.inner(out));
    return out;
  }

  Value evaluate(const Macro& node, const Frame& frame) {
    const auto* home = &macro_homes_.emplace_back(frame.scope);
    return Function{[this, &node, home](const Value&, const Arguments& arguments) -> Value {
      Text out;
      call(node, arguments, {share(Scope{.parent = *home}), out});
      return out;
    }};
  }

  Arguments evaluate(const std::vector<Argument>& written, const Frame& frame) {
    Arguments arguments;
    for (const Argument& argument : written) {
      Value value = evaluate(argument.value, frame);
      switch (argument.kind) {
        case Argument::Kind::kPositional:
          arguments.positional.push_back(std::move(value));
          break;
        case Argument::Kind::kNamed:
          arguments.named.set(argument.name, std::move(value));
          break;
        case Argument::Kind::kSpreadList:
          arguments.positional.append_range(value.iterate()->items);
          break;
        case Argument::Kind::kSpreadDict:
          for (const auto& [name, item] : value.dict().entries()) arguments.named.set(name, item);
          break;
      }
    }
    return arguments;
  }

  void call(const Macro& macro, const Arguments& arguments, const Frame& frame) {
    const int calling_line = line_;
    bind_parameters(macro, arguments, frame);
    bind_extras(macro, arguments, frame.scope->variables);
    execute(macro.body, frame);
    line_ = calling_line;
  }

  void bind_parameters(const Macro& macro, const Arguments& arguments, const Frame& frame) {
    for (size_t i = 0; i < macro.parameters.size(); ++i) {
      const auto& [name, fallback] = macro.parameters[i];
      const Value* given = i < arguments.positional.size() ? &arguments.positional[i] : arguments.named.find(name);
      const auto absent = [&] { return fallback != nullptr ? evaluate(fallback, frame) : Value::missing(name); };
      frame.scope->variables.set(name, given != nullptr ? *given : absent());
    }
  }

  // The arguments that no parameter took become `caller`, `kwargs` and `varargs`.
  void bind_extras(const Macro& macro, const Arguments& arguments, Dict& variables) const {
    Dict others;
    for (const auto& [name, value] : arguments.named.entries()) {
      if (variables.find(name) == nullptr) (name == caller_name_ ? variables : others).set(name, value);
    }
    if (variables.find(kwargs_name_) == nullptr) variables.set(kwargs_name_, std::move(others));
    if (variables.find(varargs_name_) == nullptr) {
      variables.set(varargs_name_, List{arguments.after(macro.parameters.size()).positional, List::Kind::kTuple});
    }
  }

  const Value loop_name_ = Text("loop");
  const Value caller_name_ = Text("caller");
  const Value kwargs_name_ = Text("kwargs");
  const Value varargs_name_ = Text("varargs");

  // Values only point at these, because owning them would make cycles.
  std::list<Dict, Metered<Dict>> namespaces_;
  std::list<std::shared_ptr<Scope>, Metered<std::shared_ptr<Scope>>> macro_homes_;
  int line_ = 1;
};

}  // namespace

Text run(const Program& program, Dict variables) {
  Interpreter interpreter;
  try {
    return interpreter.run(program, std::move(variables));
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail("line {}: {}", interpreter.line(), error.what());
  }
}

}  // namespace gallop::jinja
