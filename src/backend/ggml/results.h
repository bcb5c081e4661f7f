#pragma once

#include <vector>

#include "backend/ggml/builder.h"
#include "backend/runtime.h"

namespace gallop::ggml {

// The rows of a graph's result, of which only the best of each come to the host unasked.
class Results {
 public:
  // Shortlists have `length` entries, or fewer if a row is hardly longer.
  Results(const Device& device, int64_t vocabulary, int length);

  // Whether the device cannot choose the best, so that whole rows do come.
  bool host_chooses() const { return host_chooses_; }

  struct Nodes {
    Node logits = nullptr, shortlists = nullptr;
  };
  // Makes `logits` an output of the graph.
  Nodes add(const Builder& builder, Node logits) const;
  // Once that graph has run.
  Logits read(Nodes nodes, int rows);

 private:
  void unpack(Node packed, int rows);
  void choose(const Logits& logits, int rows);

  int length_;
  bool host_chooses_ = false;
  TensorFloats logits_, packed_;
  std::vector<Candidate> shortlists_;
};

}  // namespace gallop::ggml
