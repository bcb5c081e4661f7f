#include "backend/ggml/snapshots.h"

#include <algorithm>
#include <format>

namespace gallop::ggml {
namespace {

BlockPool joint_pool(size_t device_bytes, const BlockPool& host) {
  return BlockPool(host.block_bytes() == 0 ? device_bytes : round_up<size_t>(device_bytes, 64) + host.block_bytes());
}

SharedBlock host_end(const SharedBlock& block, const BlockPool& joint, const BlockPool& host) {
  return {block, block.get() + joint.block_bytes() - host.block_bytes()};
}

SharedBlock download(const BlockPool& joint, std::span<const State::Extent> extents, const BlockPool& host,
                     const SharedBlock& host_block) {
  SharedBlock block = joint.take();
  for (const auto& [tensor, in_tensor, in_block, bytes] : extents) {
    if (bytes > 0) ggml_backend_tensor_get(tensor, block.get() + in_block, in_tensor, bytes);
  }
  std::copy_n(host_block.get(), host.block_bytes(), host_end(block, joint, host).get());
  return block;
}

void upload_block(const SharedBlock& block, std::span<const State::Extent> extents) {
  for (const auto& [tensor, in_tensor, in_block, bytes] : extents) {
    upload<std::byte>(tensor, {block.get() + in_block, bytes}, in_tensor);
  }
}

std::span<const int> page_of(std::span<const int> cells, size_t page) {
  return cells.subspan(page * kPageTokens, std::min<size_t>(kPageTokens, cells.size() - page * kPageTokens));
}

}  // namespace

Snapshots::Snapshots(State& state, Sequences& sequences, Resumable& host, const RuntimeOptions& options,
                     const std::string& host_ops)
    : state_(state),
      sequences_(sequences),
      host_(host),
      memory_{std::format("ggml {} {}", type_info(options.key_type).name, type_info(options.value_type).name),
              joint_pool(state.page_bytes(), host.memory().pages),
              joint_pool(state.state_bytes(), host.memory().states)},
      mirrors_(options.sequences) {
  if (!host_ops.empty()) memory_.layout += std::format(", {} for {}", host.memory().layout, host_ops);
}

Snapshot Snapshots::save(int sequence) {
  const std::span cells = sequences_.cells(sequence);
  const Snapshot on_host = host_.save(sequence);
  std::vector<SharedBlock>& pages = mirrors_[sequence];
  while (pages.size() < on_host.pages.size()) {
    pages.push_back(download(memory_.pages, state_.page_extents(page_of(cells, pages.size())), host_.memory().pages,
                             on_host.pages[pages.size()]));
  }
  Snapshot snapshot{on_host.length, pages};
  // The host drops its own pages for these, so that it holds each only once.
  if (host_.memory().pages.block_bytes() > 0) host_.restore(sequence, host_part(snapshot));
  if (!memory_.rewinds()) {
    snapshot.state = download(memory_.states, state_.state_extents(sequence), host_.memory().states, on_host.state);
  }
  truncate(sequence, snapshot.length);
  return snapshot;
}

void Snapshots::restore(int sequence, const Snapshot& snapshot) {
  truncate(sequence, snapshot.length);
  const size_t held = std::ranges::mismatch(mirrors_[sequence], snapshot.pages).in2 - snapshot.pages.begin();
  sequences_.refill(sequence, static_cast<int>(held) * kPageTokens, snapshot.length);
  const std::span cells = sequences_.cells(sequence);
  if (!cells.empty()) state_.reach(std::ranges::max(cells) + 1);
  for (size_t page = held; page * kPageTokens < cells.size(); ++page) {
    upload_block(snapshot.pages[page], state_.page_extents(page_of(cells, page)));
  }
  if (snapshot.state) upload_block(snapshot.state, state_.state_extents(sequence));
  host_.restore(sequence, host_part(snapshot));
  mirrors_[sequence] = snapshot.pages;
  truncate(sequence, snapshot.length);
}

void Snapshots::truncate(int sequence, int length) {
  mirrors_[sequence].resize(std::min<size_t>(mirrors_[sequence].size(), length / kPageTokens));
}

Snapshot Snapshots::host_part(const Snapshot& whole) const {
  const SnapshotMemory& own = host_.memory();
  Snapshot part{whole.length};
  for (const SharedBlock& page : whole.pages) part.pages.push_back(host_end(page, memory_.pages, own.pages));
  if (whole.state && !own.rewinds()) part.state = host_end(whole.state, memory_.states, own.states);
  return part;
}

}  // namespace gallop::ggml
