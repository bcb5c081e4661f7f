#include "base/terminal.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <memory>

namespace gallop {
namespace {

class LineEditor {
 public:
  LineEditor() {
    // Without this libedit drops every character past ASCII, and models read UTF-8 whatever the user's locale.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
    editor_.reset(el_init("gallop", stdin, stdout, stderr));
    history(history_.get(), &event_, H_SETSIZE, 1000);
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_SIGNAL, 1);
    el_set(editor_.get(), EL_BIND, "^I", "ed-insert", nullptr);  // Pasted code keeps its tabs.
    el_set(editor_.get(), EL_CLIENTDATA, &prompt_);
    el_set(
        editor_.get(), EL_PROMPT, +[](EditLine* editor) {
          void* prompt = nullptr;
          el_get(editor, EL_CLIENTDATA, &prompt);
          return static_cast<std::string*>(prompt)->data();
        });
  }

  std::optional<std::string> read_line(const std::string& prompt) {
    prompt_ = prompt;
    int length = 0;
    // Left alone, libedit shows the prompt first, and a Ctrl-D that is typed at once is lost.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    const char* const text = el_gets(editor_.get(), &length);
    if (text == nullptr) return std::nullopt;
    std::string line = text;
    if (line.ends_with('\n')) line.pop_back();
    return line;
  }

  void remember(const std::string& message) { history(history_.get(), &event_, H_ENTER, message.c_str()); }

 private:
  std::string prompt_;
  HistEvent event_{};
  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
};

LineEditor& line_editor() {
  static LineEditor editor;
  return editor;
}

}  // namespace

void prepare_standard_streams() {}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::optional<std::string> read_line(const std::string& prompt) { return line_editor().read_line(prompt); }

void add_to_history(const std::string& text) { line_editor().remember(text); }

bool input_arrives_within(std::chrono::milliseconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace gallop
