#include "base/mapped_file.h"
#include "weights/blame.h"
#include "weights/byte_reader.h"
#include "weights/convert/pieces.h"

namespace gallop::convert {
namespace {

constexpr size_t kMaxPieces = 1 << 22;

// A field of a protocol buffer: a number, or else bytes.
struct Field {
  uint64_t id;
  uint64_t number = 0;
  std::span<const std::byte> bytes;
};

uint64_t read_varint(ByteReader& reader) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = reader.number<uint8_t>();
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

Field read_field(ByteReader& reader) {
  const uint64_t tag = read_varint(reader);
  switch (tag % 8) {
    case 0:
      return {.id = tag / 8, .number = read_varint(reader)};
    case 1:
      return {.id = tag / 8, .bytes = reader.take(8)};
    case 2:
      return {.id = tag / 8, .bytes = reader.take(read_varint(reader))};
    case 5:
      return {.id = tag / 8, .bytes = reader.take(4)};
    default:
      fail("this is not a SentencePiece model");
  }
}

template <class Visit>
void for_each_field(std::span<const std::byte> message, Visit visit) {
  for (ByteReader reader(message); !reader.rest().empty();) visit(read_field(reader));
}

Piece read_piece(std::span<const std::byte> message) {
  enum : uint64_t { kText = 1, kScore, kKind };
  Piece piece;
  for_each_field(message, [&](const Field& field) {
    if (field.id == kText) piece.text = as_text(field.bytes);
    if (field.id == kScore) piece.score = ByteReader(field.bytes).number<float>();
    if (field.id == kKind) piece.kind = static_cast<Piece::Kind>(field.number);
  });
  if (piece.text.empty() || piece.kind < Piece::Kind::kNormal || piece.kind > Piece::Kind::kByte)
    fail("a piece is damaged");
  return piece;
}

}  // namespace

SentencePieceModel read_sentencepiece(const std::filesystem::path& path) {
  enum : uint64_t { kPiece = 1, kNormalizer = 3, kAddDummyPrefix = 3 };
  const MappedFile file(path);
  SentencePieceModel model;
  blaming(path, [&] {
    refuse_lfs_pointer(file.bytes());
    for_each_field(file.bytes(), [&](const Field& field) {
      if (field.id == kPiece) model.pieces.push_back(read_piece(field.bytes));
      if (model.pieces.size() > kMaxPieces) fail("there are more than {} pieces", kMaxPieces);
      if (field.id != kNormalizer) return;
      for_each_field(field.bytes, [&](const Field& setting) {
        if (setting.id == kAddDummyPrefix) model.adds_space = setting.number != 0;
      });
    });
    if (model.pieces.empty()) fail("there are no pieces");
  });
  return model;
}

}  // namespace gallop::convert
