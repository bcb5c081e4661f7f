#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "engine/scheduler.h"

// A made-up model and drafter, on a made-up clock.
namespace gallop {

inline constexpr int kFakeVocabulary = 200;

inline const Tokenizer& gpt2() {
  static const Tokenizer tokenizer(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-gpt-2.gguf"));
  return tokenizer;
}

inline uint64_t hash_after(uint64_t hash, Token token) {
  return (std::rotl(hash, 29) + token + 1) * 0x9E3779B97F4A7C15;
}
inline uint64_t hash_of(std::span<const Token> tokens) {
  return std::ranges::fold_left(tokens, uint64_t{0}, hash_after);
}

// What the model favours after a text. Every token of the text counts, so any slip in the engine shows.
inline Token favourite(uint64_t hash, int rank = 0) {
  return static_cast<Token>(((hash >> 32) + rank) % kFakeVocabulary);
}

class FakeRuntime final : public Runtime {
 public:
  FakeRuntime(int sequences, int context, double& clock, bool recurrent = false)
      : memory_{"fake", BlockPool(1), BlockPool(recurrent ? 1 : 0)},
        sequences_(sequences),
        context_(context),
        clock_(clock) {}

  bool takes_forks() const override { return forks; }
  std::vector<std::string> describe() const override { return {}; }

  Logits verify(std::span<const Branch> branches) override {
    logits_.clear();
    int rows = 0;
    for (const Branch& branch : branches) {
      auto& [committed, drafts] = sequences_[branch.sequence];
      committed.append_range(branch.certain);
      drafts.assign_range(branch.drafts);
      std::vector hashes = {hash_of(committed)};
      for (size_t i = 0; i < drafts.size(); ++i) {
        EXPECT_TRUE(forks || branch.parents[i] + 1 == static_cast<int>(i));
        hashes.push_back(hash_after(hashes.at(branch.parents[i] + 1), drafts[i]));
      }
      for (const uint64_t hash : std::span(hashes).subspan(branch.wants_logits ? 0 : 1))
        add_row(hash, committed.front());
      rows += static_cast<int>(branch.certain.size() + drafts.size());
    }
    EXPECT_LE(rows, kMaxPassRows);
    expect_room();
    rows_run += rows;
    clock_ += cost(rows);
    return {logits_, kFakeVocabulary};
  }

  void commit(int sequence, std::span<const int> path) override {
    for (const int draft : path) sequences_[sequence].committed.push_back(sequences_[sequence].drafts.at(draft));
    expect_room();
  }

  int truncate(int sequence, int length) override {
    std::vector<Token>& committed = sequences_[sequence].committed;
    if (length < std::ssize(committed)) committed.resize(memory_.rewinds() ? length : 0);
    return static_cast<int>(committed.size());
  }

  const SnapshotMemory& memory() const override { return memory_; }

  Snapshot save(int sequence) override {
    const std::span committed(sequences_[sequence].committed);
    return {static_cast<int>(committed.size()),
            {},
            memory_.rewinds() ? nullptr : memory_.states.take(),
            std::string(as_text(std::as_bytes(committed)))};
  }

  void restore(int sequence, const Snapshot& snapshot) override {
    EXPECT_TRUE(memory_.rewinds() || snapshot.notes.size() == snapshot.length * sizeof(Token));
    sequences_[sequence].committed.resize(snapshot.length);
    std::memcpy(sequences_[sequence].committed.data(), snapshot.notes.data(), snapshot.length * sizeof(Token));
    expect_room();
  }

  std::function<double(int rows)> cost = [](int rows) { return 30 + 1.5 * rows; };
  bool forks = true;
  Token poison = kNoToken;  // A text that begins with it gets NaN.
  int rows_run = 0;

 private:
  struct Sequence {
    std::vector<Token> committed, drafts;
  };

  void add_row(uint64_t hash, Token first) {
    logits_.resize(logits_.size() + kFakeVocabulary, first == poison ? NAN : -20);
    const std::span row = std::span(logits_).last(kFakeVocabulary);
    for (int rank = 0; rank < 3; ++rank) row[favourite(hash, rank)] = static_cast<float>(-rank);
  }

  void expect_room() const {
    size_t total = 0;
    for (const Sequence& sequence : sequences_) total += sequence.committed.size();
    EXPECT_LE(total, context_);
  }

  SnapshotMemory memory_;
  std::vector<Sequence> sequences_;
  size_t context_;
  double& clock_;
  std::vector<float> logits_;
};

struct FakeDrafterTraits {
  double accuracy = 0.8;  // How often its first guess is the model's favourite. It always claims to be sure.
  double ms = 2;
  bool broken = false;
  int calls = 0, nodes = 0;
};

class FakeDrafter final : public Drafter {
 public:
  FakeDrafter(FakeDrafterTraits& traits, double& clock) : traits_(traits), clock_(clock) {}

  std::string_view name() const override { return "fake"; }
  Stride stride() const override { return Stride::kOneLevel; }
  void observe(const PassReport& /*report*/) override {}

  void propose(std::span<Draft* const> drafts, int source) override {
    ++traits_.calls;
    clock_ += traits_.ms;
    if (traits_.broken) fail("it is broken");
    for (Draft* draft : drafts) {
      for (const int node : draft->frontier) {
        ++traits_.nodes;
        std::vector<Token> text(draft->context.size() + draft->tree[node].depth);
        const uint64_t hash = hash_of(draft->tree.tail(draft->context, node, text));
        const bool right = static_cast<double>(hash >> 8 & 0xFFFF) < 0x10000 * traits_.accuracy;
        draft->tree.offer(node, favourite(hash, right ? 0 : 7), source, {0.8F});
        draft->tree.offer(node, favourite(hash, 1), source, {0.1F});
      }
    }
  }

 private:
  FakeDrafterTraits& traits_;
  double& clock_;
};

}  // namespace gallop
