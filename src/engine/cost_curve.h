#pragma once

#include <array>
#include <span>

namespace gallop {

// What a pass costs, by its number of rows.
//
// It is a level, which follows the machine's load quickly, times a shape, which is learnt slowly. So a spell of noise
// does not make one width look dearer than the others.
class CostCurve {
 public:
  struct Sample {
    int rows;
    double ms;
  };

  // At least two samples, by rising rows, of which the first has one row.
  explicit CostCurve(std::span<const Sample> samples);

  double ms(int rows) const;
  void record(int rows, double ms);

 private:
  static constexpr std::array kKnots = {1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 64, 256};

  // The knot at or before `rows`, and how far `rows` lies towards the next.
  static std::pair<size_t, double> locate(int rows);

  double level_ = 1;
  std::array<double, kKnots.size()> shape_;
  std::array<double, kKnots.size()> evidence_{};
};

}  // namespace gallop
