#pragma once

#include <cstdint>
#include <filesystem>

#include "weights/gguf_writer.h"
#include "weights/json_node.h"

namespace gallop::convert {

// Writes the `tokenizer.ggml` keys for the tokenizer in `folder`, padded to the `size` rows of the embeddings.
void add_vocabulary(const std::filesystem::path& folder, const JsonNode& model_config, int64_t size,
                    GgufWriter& writer);

void add_chat_templates(const std::filesystem::path& folder, GgufWriter& writer);

}  // namespace gallop::convert
