#pragma once

#include "apps/flag.h"

// The commands that work on files, and share no flags with llama-server.
namespace gallop {

void convert_command(const Args& args);
void inspect_command(const Args& args);

}  // namespace gallop
