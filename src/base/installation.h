#pragma once

namespace gallop {

// The libraries of an installed copy look for certificates and terminal descriptions in the environment that built
// them, which is gone. This points them to the system's, unless the user has chosen others. Call it before any thread
// starts. In a build folder it does nothing.
void adapt_to_installation();

}  // namespace gallop
