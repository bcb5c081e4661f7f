#include "base/installation.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/os.h"
#include "base/process.h"

namespace gallop {

void adapt_to_installation() {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path prefix = os::program_path().parent_path().parent_path();
  const fs::path bundled = prefix / "share/gallop/cacert.pem";
  if (prefix.empty() || !fs::exists(bundled, ignored)) return;

  const auto offer = [](const char* name, const char* value) {
    if (!environment_variable(name)) setenv(name, value, 1);  // NOLINT(concurrency-mt-unsafe)
  };
  // The system's come first: they are kept up to date, and hold a company's own authorities.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem", bundled.c_str()}) {
    if (fs::exists(file, ignored)) offer("SSL_CERT_FILE", file);
  }
  offer("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo");
}

std::filesystem::path library_folder(const void* address) {
  Dl_info library{};
  const bool known = dladdr(address, &library) != 0 && library.dli_fname[0] == '/';
  return (known ? library.dli_fname : os::program_path()).parent_path();
}

}  // namespace gallop
