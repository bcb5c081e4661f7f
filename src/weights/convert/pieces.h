#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "weights/json_node.h"

namespace gallop::convert {

struct Piece {
  // The numbers are GGUF's and SentencePiece's.
  enum class Kind : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string text;
  Kind kind = Kind::kNormal;
  float score = 0;
};

struct SentencePieceModel {
  std::vector<Piece> pieces;
  bool adds_space = true;
};

// Reads a tokenizer.model file.
SentencePieceModel read_sentencepiece(const std::filesystem::path& path);

// The steps of a tokenizer.json stage, which is one step or a sequence of them under `list_key`.
std::vector<JsonNode> steps_of(const JsonNode& stage, std::string_view list_key);

// GGUF's name for the way that a byte-level tokenizer.json splits text. Throws if it has none that Gallop knows.
std::string recognise_pre_tokenizer(const JsonNode& tokenizer);

}  // namespace gallop::convert
