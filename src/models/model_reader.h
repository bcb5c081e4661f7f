#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/program.h"
#include "models/metadata.h"

namespace gallop {

// Hands a file's weights to model code, and notes which were taken. It stands for the whole file or for one layer,
// whose tensors it names without "blk.N.". A stem is a tensor's name without ".weight".
class ModelReader {
 public:
  ModelReader(const Gguf& file, std::string_view architecture);

  const Metadata& keys() const;
  int width() const;

  // The layers of the network, without the multi-token prediction blocks that may follow them.
  std::vector<ModelReader> layers() const;
  // The first of those blocks, if the file has one.
  std::optional<ModelReader> mtp_layer() const;
  int layer_index() const { return layer_index_; }

  bool has(std::string_view name) const;

  // A stem's table, if this layer has one of its own.
  std::optional<Matrix> own_table(std::string_view stem) const;
  Matrix embedding() const;
  // The output matrix, or the embedding if the two are tied.
  Matrix head() const;
  // With its bias, scale and fold, if it has them.
  Matrix matrix(std::string_view stem) const;
  Matrix experts(std::string_view stem) const;
  Norm norm(std::string_view stem, int size) const;
  std::vector<float> floats(std::string_view name, int64_t size) const;
  // A tensor that holds weights, with exactly that many axes.
  Tensor weights(std::string_view name, size_t axes) const;
  // A tensor of integers, each from 0 to below `end`.
  std::vector<int32_t> indices(std::string_view name, int end) const;

  // Throws if the file has a tensor that nobody took, unless it is known not to bear on the logits.
  void check_all_taken() const;

 private:
  struct Shared;

  ModelReader layer(int index) const;
  const Tensor& take(std::string_view name) const;
  Matrix scaled_matrix(std::string_view stem, size_t axes) const;

  std::shared_ptr<Shared> shared_;
  std::string prefix_;
  int layer_index_ = -1;
};

// Views of the first `outputs` outputs of a joined matrix, and of the others.
std::pair<Matrix, Matrix> split_outputs(const Matrix& joined, int64_t outputs);

}  // namespace gallop
