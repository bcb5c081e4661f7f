#include "engine/cost_curve.h"

#include <algorithm>
#include <cmath>

namespace gallop {
namespace {

// Standard deviations of logarithms: of one timing; of all costs together; of a cost against the next narrower one.
constexpr double kNoise = 0.05;
constexpr double kFirstDoubtTogether = 0.1, kDriftTogether = 0.02;
constexpr double kFirstDoubtApart = 0.06, kDriftApart = 0.002;
// A pass can be slow by accident, but not fast. Each slow one in a row is believed more.
constexpr double kMostSlowdown = 0.25;
// Wider passes than those in use grow a little cheaper with each one, so that one that was timed badly is tried again.
constexpr double kOptimism = 0.0003;

}  // namespace

CostCurve::CostCurve(std::span<const Sample> samples) {
  size_t right = 1;
  double ms = 0;
  for (size_t knot = 0; knot < kKnots.size(); ++knot) {
    while (right + 1 < samples.size() && samples[right].rows < kKnots[knot]) ++right;
    const Sample &a = samples[right - 1], &b = samples[right];
    ms = std::max(ms, std::lerp(a.ms, b.ms, 1.0 * (kKnots[knot] - a.rows) / (b.rows - a.rows)));
    log_ms_[knot] = std::log(ms);
  }
  add_doubt(kFirstDoubtTogether, kFirstDoubtApart);
  publish(0);
}

// The cubes of the times for reading and for arithmetic add up, which fits the knee that a processor shows.
CostCurve CostCurve::of_overlap(double plain_ms, Sample wide) {
  const auto cube = [](double value) { return value * value * value; };
  constexpr double kMostFreeRows = 32;  // Or a plain pass that was slow by accident would make every width look free.
  const double arithmetic =
      std::max((cube(wide.ms) - cube(plain_ms)) / (cube(wide.rows) - 1), cube(plain_ms / kMostFreeRows));
  std::array<Sample, kKnots.size()> samples;
  std::ranges::transform(kKnots, samples.begin(), [&](int rows) {
    return Sample{rows, std::cbrt(cube(plain_ms) + arithmetic * (cube(rows) - 1))};
  });
  return CostCurve(samples);
}

std::pair<size_t, double> CostCurve::locate(int rows) {
  const size_t knot = std::upper_bound(kKnots.begin() + 1, kKnots.end() - 1, rows) - kKnots.begin() - 1;
  return {knot, 1.0 * (rows - kKnots[knot]) / (kKnots[knot + 1] - kKnots[knot])};
}

double CostCurve::ms(int rows) const {
  const auto [knot, part] = locate(rows);
  return std::lerp(ms_[knot], ms_[knot + 1], part);
}

void CostCurve::add_doubt(double together, double apart) {
  for (size_t i = 0; i < kKnots.size(); ++i) {
    for (size_t j = 0; j < kKnots.size(); ++j) {
      covariance_[i][j] += together * together + apart * apart * static_cast<double>(std::min(i, j));
    }
  }
}

void CostCurve::record(int rows, double measured) {
  const auto [left, part] = locate(rows);
  const size_t knot = part < 0.5 ? left : left + 1;
  const double at_knot = std::max(measured, 1e-6) * ms_[knot] / ms(rows);
  const double surprise = std::min(std::log(at_knot) - log_ms_[knot], kMostSlowdown * (1 + slow_passes_));
  slow_passes_ = surprise >= kMostSlowdown ? slow_passes_ + 1 : 0;
  add_doubt(kDriftTogether, kDriftApart);
  const Vector shared = covariance_[knot];
  const double spread = shared[knot] + kNoise * kNoise;
  for (size_t i = 0; i < kKnots.size(); ++i) {
    log_ms_[i] += shared[i] / spread * surprise;
    if (i > knot && log_ms_[i] > log_ms_[knot]) log_ms_[i] -= kOptimism;
    for (size_t j = 0; j < kKnots.size(); ++j) covariance_[i][j] -= shared[i] * shared[j] / spread;
  }
  publish(knot);
}

// More rows never cost less, and never much more than in proportion.
void CostCurve::publish(size_t surest) {
  std::ranges::transform(log_ms_, ms_.begin(), [](double each) { return std::exp(each); });
  for (size_t knot = surest; knot-- > 0;) ms_[knot] = std::min(ms_[knot], ms_[knot + 1]);
  for (size_t knot = surest + 1; knot < kKnots.size(); ++knot) {
    ms_[knot] = std::clamp(ms_[knot], ms_[knot - 1], 2 * ms_[knot - 1] * kKnots[knot] / kKnots[knot - 1]);
  }
}

}  // namespace gallop
