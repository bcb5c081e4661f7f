#pragma once

#include "base/error.h"

namespace gallop::jinja {

// What a template's own call of `raise_exception` throws.
class Refusal : public Error {
 public:
  using Error::Error;
};

}  // namespace gallop::jinja
