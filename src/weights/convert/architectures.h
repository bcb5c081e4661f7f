#pragma once

#include <string_view>

#include "weights/convert/plan.h"

namespace gallop::convert {

struct Architecture {
  std::string_view class_name;  // In config.json.
  std::string_view name;        // In GGUF.
  void (*describe)(Plan& plan);
  bool is_drafter = false;  // It has no tokenizer of its own.

  // Throws an Error if a checkpoint with this config.json cannot be converted.
  static const Architecture& of(const JsonNode& config);
};

void describe_dflash(Plan& plan);
void describe_llama(Plan& plan);
void describe_qwen2(Plan& plan);
void describe_qwen3(Plan& plan);
void describe_qwen3_moe(Plan& plan);
void describe_qwen35(Plan& plan);
void describe_qwen35_moe(Plan& plan);

}  // namespace gallop::convert
