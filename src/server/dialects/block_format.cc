#include "server/dialects/block_format.h"

#include <utility>

#include "server/json_io.h"

namespace gallop {

Json BlockFormat::whole(std::span<const Delta> choices) {
  streamed_ = false;
  read(choices.front());
  return body(choices.front());
}

std::string BlockFormat::events(const Delta& delta) {
  if (!std::exchange(begun_, true)) begin(delta.update.stats);
  note(delta.update);
  read(delta);
  if (delta.finish) end(delta);
  return take_emitted();
}

void BlockFormat::emit(const Json& event) {
  if (streamed_) emitted_ += named_event(event["type"].get_ref<const std::string&>(), to_text(event));
}

std::string BlockFormat::take_emitted() { return std::exchange(emitted_, {}); }

void BlockFormat::read(const Delta& delta) {
  using enum ReplyEvent::Kind;
  for (const auto& [kind, text, call] : delta.events) {
    if (kind == kCallStart) {
      open_block(Block::Kind::kCall, text);
    } else if (kind == kCallEnd) {
      blocks_.back().broken = false;
      close_block();
    } else {
      const Block::Kind wanted = kind == kReasoning ? Block::Kind::kReasoning : Block::Kind::kText;
      if (kind != kArguments && !(in_block_ && blocks_.back().kind == wanted)) open_block(wanted);
      blocks_.back().text += text;
      grow(blocks_.back(), text);
    }
  }
  if (delta.finish) close_block();
}

void BlockFormat::open_block(Block::Kind kind, std::string name) {
  close_block();
  blocks_.push_back({.kind = kind,
                     .index = static_cast<int>(blocks_.size()),
                     .id = random_id(""),
                     .name = std::move(name),
                     .broken = kind == Block::Kind::kCall});
  in_block_ = true;
  open(blocks_.back());
}

void BlockFormat::close_block() {
  if (std::exchange(in_block_, false)) close(blocks_.back());
}

}  // namespace gallop
