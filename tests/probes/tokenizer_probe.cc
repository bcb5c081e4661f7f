// tokenizer_probe MODEL: reads one JSON string a line, and prints its ids and their text.
// tokenizer_probe MODEL OTHER: prints how the two vocabularies differ, if they do.
#include <iostream>

#include "base/json.h"
#include "tokenizer/tokenizer.h"

int main(int argc, char** argv) try {
  using namespace gallop;
  const Tokenizer tokenizer{Gguf(argv[1])};
  if (argc > 2) {
    std::cout << tokenizer.difference_from(Tokenizer(Gguf(argv[2]))).value_or("");
    return 0;
  }
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<Token> ids = tokenizer.encode(Json::parse(line).get<std::string>());
    const Json reply = {{"ids", ids}, {"text", tokenizer.decode(ids)}};
    std::cout << reply.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
