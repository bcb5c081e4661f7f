#include "backend/cpu/projection.h"
#include "backend/scorer.h"

namespace gallop {
namespace cpu {
namespace {

class CpuScorer final : public Scorer {
 public:
  CpuScorer(const Head& head, TensorType type, int most_rows, ThreadPool& pool)
      : workspace_(pool), tiles_(type, head.matrix.inputs(), most_rows), projection_(head.norm) {
    projection_.add(tiles_, head.matrix);
  }

  int size() const override { return tiles_.outputs(); }
  void resize(int rows) override { tiles_.resize(rows); }
  void set_row(int row, const std::byte* blocks) override { tiles_.set_row(row, blocks); }

  Logits score(const Logits& results, int rows) override {
    const Rows scores = Rows::in(workspace_.shared[0], rows, size());
    // The projection only reads its input.
    auto* inputs = const_cast<float*>(results.values.first(rows * results.vocabulary).on_host().data());
    projection_.run(workspace_, {{inputs, results.vocabulary}}, rows, {{scores}});
    return {std::span(scores.data, rows * scores.stride), scores.stride};
  }

 private:
  Workspace workspace_;
  TiledMatrix tiles_;
  Projection projection_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Scorer> make_cpu_scorer(const Head& head, TensorType type, int most_rows, ThreadPool& pool) {
  return std::make_unique<cpu::CpuScorer>(head, type, most_rows, pool);
}

}  // namespace gallop
