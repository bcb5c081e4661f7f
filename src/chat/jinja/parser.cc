#include "chat/jinja/parser.h"

#include <initializer_list>

#include "chat/jinja/expression_parser.h"

namespace gallop::jinja {

namespace {

// Every tag is reduced to one of a few statements: a macro, for one, is the assignment of a function.
class Parser {
 public:
  Parser(Cursor& cursor, Program& program) : cursor_(cursor), program_(program), expressions_(cursor, program) {}

  Body parse_template() {
    Body body;
    while (!cursor_.at(Lexeme::Kind::kEnd)) body.push_back(parse_statement());
    return body;
  }

 private:
  using Node = decltype(Statement::node);

  const Statement* parse_statement() {
    const Budget::Level level;
    const int line = cursor_.peek().line;
    return &program_.statements.emplace_back(line, parse_node());
  }

  Node parse_node() {
    if (cursor_.at(Lexeme::Kind::kData)) return Print{expressions_.make(Literal{Text(cursor_.take())})};
    const bool prints = cursor_.take() == "{{";
    Node node = prints ? Print{expressions_.parse_tuple()} : parse_tag();
    cursor_.expect(prints ? "}}" : "%}");
    return node;
  }

  // From a tag's name to just before the last `%}` of its block.
  Node parse_tag() {
    const std::string& name = cursor_.expect_name();
    if (name == "if") return parse_if();
    if (name == "for") return parse_for();
    if (name == "set") return parse_set();
    if (name == "macro") return parse_macro();
    if (name == "call") return parse_call();
    if (name == "filter") return Print{parse_filtered_block("endfilter")};
    if (name == "generation") return Print{expressions_.make(Capture{parse_own_block("endgeneration")})};
    if (name != "break" && name != "continue") fail("the tag '{:.40}' is unknown or out of place", name);
    if (!in_loop_) fail("'{}' is outside a loop", name);
    return name == "break" ? Flow::kBreak : Flow::kContinue;
  }

  // From the end of an opening tag to just before the name of a tag among `ends`.
  Body parse_block(std::initializer_list<std::string_view> ends) {
    cursor_.accept(":");
    cursor_.expect("%}");
    Body body;
    while (!cursor_.at("{%") || std::ranges::none_of(ends, [&](std::string_view end) { return cursor_.at(end, 1); })) {
      if (cursor_.at(Lexeme::Kind::kEnd)) cursor_.reject(std::format("'{}'", *std::rbegin(ends)));
      body.push_back(parse_statement());
    }
    cursor_.take();
    return body;
  }

  // A block whose output becomes a value, so that `break` cannot leave it. This takes its closing name too.
  Body parse_own_block(std::string_view end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Body body = parse_block({end});
    in_loop_ = was_in_loop;
    cursor_.take();
    return body;
  }

  // The filters come first, but work on the block that follows them.
  Expr parse_filtered_block(std::string_view end) {
    Expression& capture = program_.expressions.emplace_back();
    const Expr filtered =
        expressions_.parse_filters(end == "endfilter" ? expressions_.parse_filter(&capture) : &capture);
    capture.node = Capture{parse_own_block(end)};
    return filtered;
  }

  If parse_if() {
    If choice;
    do {
      const Expr condition = expressions_.parse_tuple(false);
      choice.branches.emplace_back(condition, parse_block({"elif", "else", "endif"}));
    } while (cursor_.accept("elif"));
    if (cursor_.accept("else")) choice.otherwise = parse_block({"endif"});
    cursor_.expect("endif");
    return choice;
  }

  For parse_for() {
    For loop{.target = parse_targets()};
    cursor_.expect("in");
    loop.sequence = expressions_.parse_tuple(false);
    if (cursor_.accept("if")) loop.filter = expressions_.parse_expression();
    const bool was_in_loop = std::exchange(in_loop_, true);
    loop.body = parse_block({"else", "endfor"});
    in_loop_ = was_in_loop;
    if (cursor_.accept("else")) loop.otherwise = parse_block({"endfor"});
    cursor_.expect("endfor");
    return loop;
  }

  Assign parse_set() {
    Target target = parse_targets();
    return {std::move(target), cursor_.accept("=") ? expressions_.parse_tuple() : parse_filtered_block("endset")};
  }

  Target parse_targets() {
    const Budget::Level level;
    Target first = parse_target();
    if (!cursor_.at(",")) return first;
    Target tuple;
    tuple.parts.push_back(std::move(first));
    while (cursor_.accept(",") && !cursor_.at(")")) tuple.parts.push_back(parse_target());
    return tuple;
  }

  Target parse_target() {
    if (cursor_.accept("(")) {
      Target inner = parse_targets();
      cursor_.expect(")");
      return inner;
    }
    Target target{.name = Text(cursor_.expect_name())};
    if (cursor_.accept(".")) target.attribute = Text(cursor_.expect_name());
    return target;
  }

  Assign parse_macro() {
    Target target{.name = Text(cursor_.expect_name())};
    cursor_.expect("(");
    return {std::move(target), expressions_.make(Macro{parse_parameters(), parse_own_block("endmacro")})};
  }

  // The block is handed to the callee as the macro `caller`.
  Print parse_call() {
    Macro caller;
    if (cursor_.accept("(")) caller.parameters = parse_parameters();
    const auto* written = std::get_if<Call>(&expressions_.parse_expression()->node);
    if (written == nullptr) fail("the tag 'call' needs a call");
    caller.body = parse_own_block("endcall");
    Call call = *written;
    call.arguments.push_back({Argument::Kind::kNamed, expressions_.make(std::move(caller)), Text("caller")});
    return {expressions_.make(std::move(call))};
  }

  std::vector<Macro::Parameter> parse_parameters() {
    std::vector<Macro::Parameter> parameters;
    cursor_.each_until(")", [&] {
      const Text name(cursor_.expect_name());
      parameters.push_back({name, cursor_.accept("=") ? expressions_.parse_expression() : nullptr});
    });
    return parameters;
  }

  Cursor& cursor_;
  Program& program_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

std::unique_ptr<const Program> parse(std::string_view source) {
  Cursor cursor(lex(source));
  auto program = std::make_unique<Program>();
  try {
    const Budget budget;
    program->body = Parser(cursor, *program).parse_template();
  } catch (const Error& error) {
    fail("line {}: {}", cursor.peek().line, error.what());
  }
  return program;
}

}  // namespace gallop::jinja
