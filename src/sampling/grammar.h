#pragma once

#include <xgrammar/compiler.h>

namespace gallop {

struct Grammar {
  xgrammar::CompiledGrammar compiled;
  bool reads_only_text;  // Rather than naming tokens by their ids.
};

}  // namespace gallop
