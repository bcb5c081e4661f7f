#pragma once

#include <xgrammar/compiler.h>

namespace gallop {

struct Grammar {
  xgrammar::CompiledGrammar compiled;
};

}  // namespace gallop
