#include "engine/cost_curve.h"

#include <algorithm>
#include <cmath>

namespace gallop {
namespace {

constexpr double kLevelRate = 0.15;
constexpr double kLeastShapeRate = 0.04;
constexpr double kMostSurprise = 1.3;
// Widths that are not in use grow a little cheaper with each pass, so that one that was timed badly is tried again.
constexpr double kOptimism = 0.9995;

}  // namespace

CostCurve::CostCurve(std::span<const Sample> samples) {
  size_t right = 1;
  for (size_t knot = 0; knot < kKnots.size(); ++knot) {
    while (right + 1 < samples.size() && samples[right].rows < kKnots[knot]) ++right;
    const Sample &a = samples[right - 1], &b = samples[right];
    shape_[knot] = std::lerp(a.ms, b.ms, 1.0 * (kKnots[knot] - a.rows) / (b.rows - a.rows));
    if (knot > 0) shape_[knot] = std::max(shape_[knot], shape_[knot - 1]);
  }
}

std::pair<size_t, double> CostCurve::locate(int rows) {
  const size_t knot = std::upper_bound(kKnots.begin() + 1, kKnots.end() - 1, rows) - kKnots.begin() - 1;
  return {knot, 1.0 * (rows - kKnots[knot]) / (kKnots[knot + 1] - kKnots[knot])};
}

double CostCurve::ms(int rows) const {
  const auto [knot, part] = locate(rows);
  return level_ * std::lerp(shape_[knot], shape_[knot + 1], part);
}

void CostCurve::record(int rows, double measured) {
  const double surprise = std::clamp(measured / ms(rows), 1 / kMostSurprise, kMostSurprise);
  const auto [left, part] = locate(std::min(rows, kKnots.back()));
  const size_t nearest = part < 0.5 ? left : left + 1;
  const double rate = std::max(kLeastShapeRate, 1 / (++evidence_[nearest] + 2));
  level_ *= std::pow(surprise, kLevelRate);
  shape_[left] *= std::pow(surprise, rate * (1 - part));
  shape_[left + 1] *= std::pow(surprise, rate * part);

  // More rows never cost less, and never more than in proportion.
  for (size_t knot = nearest + 1; knot < kKnots.size(); ++knot) {
    const double before = shape_[knot - 1];
    shape_[knot] = std::clamp(shape_[knot] * kOptimism, before, before * kKnots[knot] / kKnots[knot - 1]);
  }
  for (size_t knot = nearest; knot-- > 0;) shape_[knot] = std::min(shape_[knot], shape_[knot + 1]);
}

}  // namespace gallop
