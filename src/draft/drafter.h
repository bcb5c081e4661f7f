#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "backend/placement.h"
#include "base/thread_pool.h"
#include "base/token.h"
#include "draft/token_tree.h"
#include "sampling/sampler.h"

namespace gallop {

// What the guesses of one step are to continue.
struct DraftRequest {
  int sequence = 0;
  std::span<const Token> context;  // Prompt and reply. The last token is the tree's root.
  const SamplingParams* sampling = nullptr;
  int reply_index = 0;  // Of the token after the root.
  int max_depth = 0;
  int owner = 0;             // A drafter may recall only the text of the same owner.
  Sampler* guide = nullptr;  // If there is one, it knows which tokens the reply's grammar permits or forces.
};

struct Draft : DraftRequest {
  TokenTree tree;
  // The nodes that the drafter is now asked to continue. It has been asked about their parents, or is now, earlier in
  // the list.
  std::vector<int> frontier;
};

inline constexpr int kFavourites = 6;

// A row of the target's pass, accepted or not.
struct VerifiedRow {
  Token previous, token;
  std::array<Candidate, kFavourites> favourites;  // For the next token, with their shares of the probability.
};

// What a pass has shown about a sequence.
struct PassReport {
  int sequence;
  std::span<const Token> context;
  int known;  // The leading tokens that have been observed before, for this sequence.
  std::span<const VerifiedRow> rows;
  // The target has read this many tokens, which leaves at least one. `features` are those of the last few, or none.
  int read = 0;
  std::span<const Floats> features;
  int owner = 0;
  bool resting = false;  // The drafter is not being used, and should do as little as it can.
};

// Which nodes a drafter can be asked about in one call.
enum class Stride {
  kAnyNodes,
  kOneLevel,  // Only those whose parents it was asked about in an earlier call.
  // As kOneLevel, but the call about the root does all the work for a whole block of positions, and others are cheap.
  kBlock,
};

// A source of guesses. It can change the speed, and never the text.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string_view name() const = 0;
  virtual Stride stride() const { return Stride::kAnyNodes; }
  virtual bool reads_features() const { return false; }
  // Lines for the start-up log.
  virtual std::vector<std::string> describe() const { return {}; }
  // The tokens of the context, before the root, that it must read before it can answer.
  virtual int backlog(const Draft& /*draft*/) const { return 0; }

  // Offers children for each frontier, as `source`; offering none is fine. It throws an Error if it is broken.
  virtual void propose(std::span<Draft* const> drafts, int source) = 0;
  virtual void observe(const PassReport& report) = 0;
  // The target has forgotten all but the first `length` tokens of a sequence.
  virtual void truncate(int /*sequence*/, int /*length*/) {}
  // What it cannot work out again from the text alone, and so must keep with the target's checkpoints; or null.
  virtual Resumable* state() { return nullptr; }
};

inline constexpr int kNoWindow = std::numeric_limits<int>::max();

// What a drafter that runs a network is made for.
struct DrafterSetting {
  int sequences;
  int context;     // The most tokens that the target holds, over all sequences.
  int vocabulary;  // The tokenizer's.
  ThreadPool& pool;
  TensorType key_type = TensorType::kF16;
  TensorType value_type = TensorType::kF16;
  int window = kNoWindow;  // The most tokens that it may keep of one sequence.
  DevicePtr device;

  // The tokens that its cache must have room for.
  int room() const { return static_cast<int>(std::min<int64_t>(context, int64_t{window} * sequences)); }

  std::unique_ptr<Runtime> load(Program program, int tokens) const {
    Placement placement(program.ops.size(), device);
    return make_placed_runtime(std::move(program), std::move(placement), {sequences, tokens, key_type, value_type},
                               pool);
  }
};

// Offers the likeliest of `candidates`, which are in falling order, and are overwritten. It first adds the noise that
// the sampler will add. `trust` is the chance that the next token is among the candidates at all.
void offer_candidates(Draft& draft, int node, int source, std::span<Candidate> candidates, float trust, int kind);

}  // namespace gallop
