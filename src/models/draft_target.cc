#include "models/draft_target.h"

namespace gallop {

void DraftTarget::expect_width(int drafters) const {
  if (drafters != width()) fail("this drafter is for a model of width {}, not {}", drafters, width());
}

void DraftTarget::expect_depth(int drafters) const {
  if (drafters != depth()) fail("this drafter is for a model of {} layers, not {}", drafters, depth());
}

void DraftTarget::expect_vocabulary(std::string_view what, int64_t tokens) const {
  if (tokens != vocabulary()) {
    fail("this drafter is for another vocabulary: {} has {} tokens, and the model {}", what, tokens, vocabulary());
  }
}

Matrix DraftTarget::embedding_for(const ModelReader& drafter) const {
  if (const auto stated = drafter.keys().find<int64_t>("vocab_size"); stated && !drafter.has("d2t")) {
    expect_vocabulary(drafter.keys().name("vocab_size"), *stated);
  }
  if (!drafter.has("token_embd.weight")) {
    expect_width(drafter.width());
    return embed().table;
  }
  Matrix table = drafter.embedding();
  expect_vocabulary(table.tensor.name, table.outputs());
  return table;
}

Head DraftTarget::head_for(const ModelReader& drafter) const {
  Head head{.matrix = drafter.own_table("output").value_or(std::get<Project>(program_.ops.back()).matrices.front())};
  const std::string& name = head.matrix.tensor.name;
  if (head.matrix.inputs() != drafter.width()) {
    fail("{} has rows of {}, but the drafter's width is {}", name, head.matrix.inputs(), drafter.width());
  }
  if (!drafter.has("d2t")) {
    expect_vocabulary(name, head.matrix.outputs());
    return head;
  }
  head.tokens = drafter.indices("d2t", vocabulary());
  if (std::ssize(head.tokens) != head.matrix.outputs()) {
    fail("d2t lists {} tokens, but {} has {}", head.tokens.size(), name, head.matrix.outputs());
  }
  return head;
}

std::vector<Input> DraftTarget::layer_inputs(std::span<const int32_t> layers) const {
  if (layers.empty()) fail("this drafter names no layer of the model to read");
  std::vector<Input> inputs;
  for (const int layer : layers) {
    if (layer < 0 || layer > depth()) {
      fail("this drafter reads what leaves the first {} layers, but the model has {}", layer, depth());
    }
    inputs.push_back({layer == 0 ? embed().out : program_.layer_outputs[layer - 1]});
  }
  return inputs;
}

}  // namespace gallop
