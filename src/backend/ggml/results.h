#pragma once

#include <vector>

#include "backend/ggml/builder.h"
#include "backend/runtime.h"

namespace gallop::ggml {

// The rows of a graph's result, of which only the best of each come to the host unasked.
class Results {
 public:
  // Shortlists have `length` entries, or none where the device cannot choose them or a row is hardly longer.
  Results(const Device& device, int64_t vocabulary, int length);

  bool has_shortlists() const { return length_ > 0; }

  struct Nodes {
    Node logits = nullptr, shortlists = nullptr;
  };
  // Makes `logits` an output of the graph.
  Nodes add(const Builder& builder, Node logits) const;
  // Once that graph has run.
  Logits read(Nodes nodes, int rows);

 private:
  int length_;
  TensorFloats logits_, packed_;
  std::vector<Candidate> shortlists_;
};

}  // namespace gallop::ggml
