#include "apps/command_line.h"

int main(int argc, char** argv) { return gallop::run_command_line({argv + 1, argv + argc}); }
