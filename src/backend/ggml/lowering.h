#pragma once

#include <functional>
#include <map>
#include <span>

#include "backend/ggml/inputs.h"
#include "backend/ggml/state.h"

namespace gallop::ggml {

// A graph of these ops has no more tensors, and they have no more constants.
size_t most_tensors(std::span<const Op> ops);

// Turns a range of a program's ops into ggml's, for the passes of one shape.
class Lowering {
 public:
  // Gives a value that was written before the range, or by a Receive.
  using Import = std::function<Node(Value value)>;

  Lowering(const Program& program, Builder& builder, PassNodes& inputs, const State& state, Import import)
      : program_(program),
        builder_(builder),
        context_(builder.context),
        inputs_(inputs),
        state_(state),
        import_(std::move(import)) {}

  void lower(size_t op);
  // From now on, this value is read with only the rows that get logits.
  void narrow(Value handle);
  Node value(Value handle);

 private:
  void add(const Embed& /*op*/) {}
  void add(const Receive& /*op*/) {}
  void add(const Join& op);
  void add(const Project& op);
  void add(const Attention& op);
  void add(const Remember& op);
  void add(const ChainConvolution& op);
  void add(const DeltaNet& op);
  void add(const Experts& op);

  Node read(const Input& input);
  Node heads(Value handle, int count, int size, int offset = 0);
  Node position(Node x, const std::optional<Norm>& norm, const Rope& rope, Node pool);
  void remember(const Attention& owner, Value key, Value value);
  Node cells(Node pool, const AttentionParams& params) const;

  const Program& program_;
  Builder& builder_;
  ggml_context* context_;
  PassNodes& inputs_;
  const State& state_;
  Import import_;
  size_t op_ = 0;
  std::map<int, Node> values_;
};

}  // namespace gallop::ggml
