#include "apps/bench/report.h"

#include <algorithm>
#include <format>

#include "apps/flag.h"
#include "base/json.h"
#include "base/version.h"
#include "server/json_io.h"

namespace gallop::bench {
namespace {

constexpr int kFormatVersion = 1;
constexpr double kLeastLoss = 0.05;

const Figure* counterpart(const Figure& figure, const Report& baseline) {
  const auto found = std::ranges::find(baseline, figure.name, &Figure::name);
  return found == baseline.end() || found->value <= 0 ? nullptr : &*found;
}

}  // namespace

Figure summarise(std::string name, std::string unit, std::vector<double> samples, Better better) {
  std::ranges::sort(samples);
  const size_t quarter = samples.size() / 4;
  const double median = samples[samples.size() / 2];
  const double range = samples[samples.size() - 1 - quarter] - samples[quarter];
  return {std::move(name), std::move(unit), median, range / 2 / median, better};
}

std::string to_table(const Report& report, const Report& baseline) {
  std::string table;
  for (const Figure& figure : report) {
    std::string line = std::format("{:<44} {:>9.2f} {:<12}", figure.name, figure.value, figure.unit);
    if (figure.noise > 0) line += std::format(" +-{:2.0f}%", 100 * figure.noise);
    if (const Figure* old = counterpart(figure, baseline)) {
      line = std::format("{:<73}  {:+4.0f}% on the baseline", line, 100 * (figure.value / old->value - 1));
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string to_json(const Report& report) {
  Json figures = Json::array();
  for (const Figure& figure : report) {
    figures.push_back({{"name", figure.name}, {"value", figure.value}, {"unit", figure.unit}, {"noise", figure.noise}});
  }
  return Json{{"format", kFormatVersion}, {"gallop", version()}, {"figures", figures}}.dump(2) + '\n';
}

Report read_report(const std::string& path) try {
  const Json json = parse_object(read_text_file(path), path);
  if (json.at("format") != kFormatVersion) fail("{} has a format that this version of Gallop does not know", path);
  Report report;
  for (const Json& figure : json.at("figures")) {
    report.push_back({figure.at("name"), figure.at("unit"), figure.at("value"), figure.at("noise")});
  }
  return report;
} catch (const Json::exception& error) {
  fail("{} is not the output of gallop bench --json: {}", path, error.what());
}

std::vector<std::string> losses(const Report& report, const Report& baseline) {
  std::vector<std::string> lost;
  for (const Figure& figure : report) {
    const Figure* old = counterpart(figure, baseline);
    if (old == nullptr || figure.better == Better::kNeither) continue;
    const double slowdown = figure.better == Better::kHigher ? old->value / figure.value : figure.value / old->value;
    if (slowdown > 1 + kLeastLoss + 2 * (figure.noise + old->noise)) lost.push_back(figure.name);
  }
  return lost;
}

}  // namespace gallop::bench
