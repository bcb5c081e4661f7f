#include "models/metadata.h"

#include <cmath>

namespace gallop {

int Metadata::integer(std::string_view key, int least, int most, std::optional<int> fallback) const {
  const auto value = get<int64_t>(key, fallback);
  if (value < least || value > most) fail("{} is {}, but must be from {} to {}", name(key), value, least, most);
  return static_cast<int>(value);
}

double Metadata::positive(std::string_view key, std::optional<double> fallback) const {
  const auto value = get<double>(key, fallback);
  if (!std::isfinite(value) || value <= 0) fail("{} is {}, but must be a positive number", name(key), value);
  return value;
}

}  // namespace gallop
