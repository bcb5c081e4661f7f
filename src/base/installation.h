#pragma once

#include <filesystem>

namespace gallop {

// The libraries of an installed copy look for certificates and terminal descriptions in the environment that built
// them, which is gone. This points them to the system's, unless the user has chosen others. On Windows it keeps them
// from loading other libraries from the working directory. Call it before any thread starts.
void adapt_to_installation();

// The folder of the library, or the program, that holds `address`. It never depends on the working directory.
std::filesystem::path library_folder(const void* address);

}  // namespace gallop
