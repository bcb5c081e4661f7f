#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/submission.h"

namespace gallop {

// For the APIs whose reply is one list of blocks, each of which opens, grows and closes before the next.
class BlockFormat : public ReplyFormat {
 public:
  using ReplyFormat::ReplyFormat;

  Json whole(std::span<const Delta> choices) final;
  std::string events(const Delta& delta) final;

 protected:
  struct Block {
    enum class Kind { kReasoning, kText, kCall };

    Kind kind;
    int index;
    std::string id;       // Random, with no prefix.
    std::string name;     // Of a call's tool.
    std::string text;     // Or a call's arguments.
    bool broken = false;  // A call that stopped short.
  };

  // These call `emit`. `begin` precedes the first block, once the length of the prompt is known.
  virtual void begin(const Stats& /*stats*/) {}
  // Precedes the blocks of each update of a stream.
  virtual void note(const Update& /*update*/) {}
  virtual void open(const Block& block) = 0;
  virtual void grow(const Block& block, std::string_view text) = 0;
  virtual void close(const Block& block) = 0;
  virtual void end(const Delta& last) = 0;
  virtual Json body(const Delta& last) const = 0;

  const std::vector<Block>& blocks() const { return blocks_; }
  // An event is named by its `type`.
  void emit(const Json& event);
  std::string take_emitted();

 private:
  void read(const Delta& delta);
  void open_block(Block::Kind kind, std::string name = {});
  void close_block();

  std::vector<Block> blocks_;
  bool begun_ = false;
  bool in_block_ = false;
  bool streamed_ = true;
  std::string emitted_;
};

}  // namespace gallop
