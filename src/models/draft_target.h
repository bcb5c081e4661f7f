#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backend/program.h"
#include "models/model_reader.h"

namespace gallop {

// The model that a drafter is to serve: what the drafter may borrow from it, and what it must agree with.
class DraftTarget {
 public:
  explicit DraftTarget(const Program& program) : program_(program) {}

  int width() const { return head_input().value.width; }
  int depth() const { return static_cast<int>(program_.layer_outputs.size()); }
  int vocabulary() const { return program_.logits.width; }  // With any padding.

  void expect_width(int drafters) const;
  void expect_depth(int drafters) const;
  void expect_vocabulary(std::string_view what, int64_t tokens) const;

  // The drafter's own, if its file has one, or else the target's, with its fold.
  Matrix embedding_for(const ModelReader& drafter) const;
  Head head_for(const ModelReader& drafter) const;

  // The residual stream as it enters each of `layers`, where depth() stands for the end of the last one.
  std::vector<Input> layer_inputs(std::span<const int32_t> layers) const;
  const Input& head_input() const { return std::get<Project>(program_.ops.back()).input; }

 private:
  const Embed& embed() const { return std::get<Embed>(program_.ops.front()); }

  const Program& program_;
};

}  // namespace gallop
