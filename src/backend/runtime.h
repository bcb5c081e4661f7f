#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "backend/program.h"
#include "backend/snapshot.h"
#include "base/logit_row.h"
#include "base/token.h"
#include "weights/tensor_type.h"

namespace gallop {

inline constexpr int kMaxPassRows = 256;  // Certain tokens and drafts, over all the sequences of a pass.
inline constexpr int kMaxDrafts = 63;     // For one sequence.

// One sequence's share of a pass: tokens that are known, and a tree of drafts that hangs from the last of them.
// A prompt chunk has no drafts, and plain decoding is a prompt chunk of one token.
struct Branch {
  int sequence = 0;
  std::span<const Token> certain;  // Committed by the pass itself.
  bool wants_logits = false;       // For the last certain token.
  std::span<const Token> drafts;
  std::span<const int> parents;  // For each draft, an earlier one, or -1 for the last committed token.
  // With no certain tokens, a tree may grow from pass to pass: this many leading drafts were in the sequence's last
  // pass. They get no logits, and a runtime need not compute them again.
  int old_drafts = 0;
  Floats inputs;  // For the program's Receive: those of each certain token, then of each new draft.
  bool wants_features = false;
  // For a text with images. Each is empty, or has an entry for each certain token.
  std::span<const Position> positions;                 // Without them, a token's position is its index.
  std::span<const std::span<const float>> embeddings;  // One that is not empty replaces Embed's; its token is no id.

  // Of the row `ahead` tokens after the first certain one, whose index is `start`. Drafts go on as text.
  Position position(int start, int ahead) const {
    const int given = static_cast<int>(positions.size());
    if (ahead < given) return positions[ahead];
    const int time = given > 0 ? positions.back()[0] + 1 + ahead - given : start + ahead;
    return {time, time, time};
  }
  std::span<const float> embedding(int index) const {
    return index < std::ssize(embeddings) ? embeddings[index] : std::span<const float>();
  }
};

// The rows of a pass that have logits, branch by branch: the last certain token if asked for, then each new draft.
struct Logits {
  Floats values;
  size_t vocabulary = 0;
  // Empty unless a branch wants features and the program has them. Then they are there for every certain token and new
  // draft, with or without logits.
  Floats feature_values;
  size_t feature_width = 0;
  std::span<const Candidate> shortlists;  // One that starts with NaN is of a row that is not finite.
  size_t shortlist_length = 0;

  LogitRow operator[](int index) const {
    const std::span shortlist = shortlists.subspan(index * shortlist_length, shortlist_length);
    const bool is_sound = !shortlist.empty() && !std::isnan(shortlist.front().logit);
    return {values.subspan(index * vocabulary, vocabulary), shortlist.first(is_sound ? shortlist_length : 0)};
  }
  std::span<const float> row(int index) const { return (*this)[index].all.on_host(); }
  Floats features(int index) const { return feature_values.subspan(index * feature_width, feature_width); }

  // Without the first few rows of logits, and of features.
  Logits after(size_t rows, size_t feature_rows = 0) const {
    return {values.subspan(rows * vocabulary),
            vocabulary,
            feature_values.subspan(feature_rows * feature_width),
            feature_width,
            shortlists.subspan(rows * shortlist_length),
            shortlist_length};
  }
};

struct RuntimeOptions {
  int sequences = 1;
  int context = 0;  // The most committed tokens, over all sequences. Drafts need no room in it.
  TensorType key_type = TensorType::kF16;
  TensorType value_type = TensorType::kF16;
  bool repack = true;  // False leaves weights in the mapped file.
  // If set, the CPU runtime tells it what each op of each pass took.
  std::function<void(const Op& op, double ms)> on_op;
  bool lock_weights = false;
  int longest_chain = kMaxDrafts;  // Of drafts, where a runtime takes no forks.
  int shortlist = 0;               // How many of a row's best logits a device sends unasked.
};

// A model on a device, with the state of its sequences. One thread at a time may use it.
class Runtime : public Resumable {
 public:
  // If not, the drafts of a branch must form a chain.
  virtual bool takes_forks() const = 0;
  // Lines for the start-up log: what runs where, what it occupies, and every slow path.
  virtual std::vector<std::string> describe() const = 0;

  // Runs one pass, in which a sequence has at most one branch. The result lasts until the next pass or snapshot.
  virtual Logits verify(std::span<const Branch> branches) = 0;
  // Keeps the drafts of the sequence's last pass that `path` lists, from the top of the tree down. Drafts that are
  // not committed leave no trace.
  virtual void commit(int sequence, std::span<const int> path) = 0;
  // Forgets all but at most the first `length` tokens, and returns how many remain: recurrent state cannot be wound
  // back to just any token.
  virtual int truncate(int sequence, int length) = 0;
};

}  // namespace gallop
