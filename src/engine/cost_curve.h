#pragma once

#include <array>
#include <span>

namespace gallop {

// What a pass costs, by its number of rows.
//
// A Kalman filter over the logarithms of the costs. They are expected to move together, quickly, with the machine's
// load, and apart only slowly. So a spell of noise does not make one width look dearer than the others.
class CostCurve {
 public:
  struct Sample {
    int rows;
    double ms;
  };

  // At least two samples, by rising rows, of which the first has one row.
  explicit CostCurve(std::span<const Sample> samples);
  // Of a pass that reads its weights while it works on each row, so that it is flat at first and then in proportion.
  static CostCurve of_overlap(double plain_ms, Sample wide);

  double ms(int rows) const;
  void record(int rows, double ms);

 private:
  static constexpr std::array kKnots = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16, 24, 32, 64, 256};

  using Vector = std::array<double, kKnots.size()>;

  // The knot at or before `rows`, and how far `rows` lies towards the next.
  static std::pair<size_t, double> locate(int rows);
  void add_doubt(double together, double apart);
  void publish(size_t surest);

  Vector log_ms_;
  std::array<Vector, kKnots.size()> covariance_{};
  Vector ms_;
  int slow_passes_ = 0;
};

}  // namespace gallop
