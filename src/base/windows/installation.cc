#include "base/installation.h"

#include <string>

#include "base/windows/win32.h"

namespace gallop {

// Certificates need nothing: libcurl takes the system's.
void adapt_to_installation() { SetDllDirectoryW(L""); }

std::filesystem::path library_folder(const void* address) {
  constexpr size_t kLongestPath = 32768;
  HMODULE library = nullptr;  // If it stays null, it stands for the program.
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                     static_cast<const wchar_t*>(address), &library);
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(library, path.data(), path.size()));
  return std::filesystem::path(path).parent_path();
}

}  // namespace gallop
