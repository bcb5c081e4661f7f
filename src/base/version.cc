#include "base/version.h"

namespace gallop {

std::string_view version() { return GALLOP_VERSION; }

}  // namespace gallop
