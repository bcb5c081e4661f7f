// apps_steady_probe FLAGS    is `gallop FLAGS`, but what it drafts does not depend on how long anything takes
#include "apps/command_line.h"
#include "steady_clock.h"

int main(int argc, char** argv) { return gallop::run_command_line({argv + 1, argv + argc}); }
