#pragma once

#include <string>
#include <vector>

namespace gallop::bench {

// How a change from the baseline is judged.
enum class Better { kHigher, kLower, kNeither };

struct Figure {
  std::string name;
  std::string unit;
  double value = 0;
  double noise = 0;  // Half the range of the middle half of the samples, as a share of their median.
  Better better = Better::kNeither;
};

using Report = std::vector<Figure>;

// The median of `samples`.
Figure summarise(std::string name, std::string unit, std::vector<double> samples, Better better);

std::string to_table(const Report& report, const Report& baseline);
std::string to_json(const Report& report);
// Throws an Error unless the file holds what `to_json` gave.
Report read_report(const std::string& path);

// The names of the figures that are worse than the baseline's, beyond the noise of both.
std::vector<std::string> losses(const Report& report, const Report& baseline);

}  // namespace gallop::bench
