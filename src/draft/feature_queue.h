#pragma once

#include <span>
#include <vector>

#include "backend/float_list.h"
#include "backend/program.h"
#include "backend/runtime.h"
#include "draft/drafter.h"

namespace gallop {

// The rows of one sequence that a trained drafter has yet to read: the target's features at each position, with the
// token that came next. They are read late and together, which is cheaper. While the drafter rests, old ones are
// dropped, and it later reads on as if they had never been there. When its window is full, it starts over with the
// newest rows.
class FeatureQueue {
 public:
  // The runtimes must outlive this. A token from `vocabulary` on is read as token 0. With an `encoder`, whose
  // sequence 0 must hold a whole pass, `runtime` receives the features that it makes of the target's.
  FeatureQueue(Runtime& runtime, const DrafterSetting& setting, int sequence, FeatureRange range, int vocabulary,
               Runtime* encoder = nullptr);

  static size_t most_bytes(FeatureRange range);

  int size() const { return static_cast<int>(tokens_.size()); }
  // Whether the queue ends with the row before the last token of `context`.
  bool reaches(std::span<const Token> context) const;

  void observe(const PassReport& report);
  void truncate(int length);
  Snapshot save();
  // An empty snapshot empties the queue.
  void restore(const Snapshot& snapshot);

  // A branch that reads the whole queue, for the caller to run at once. It has at most `most` rows: the queue reads
  // the others itself.
  Branch take(int most);

 private:
  Branch branch(int count);
  void drop(int count);
  void push(std::span<const Floats> features, std::span<const Token> next_tokens, int position);
  Token readable(Token token) const;
  void start_over();
  void forget_spares();
  void read_all_but(int kept);

  Runtime& runtime_;
  Runtime* encoder_;
  int sequence_;
  FeatureRange range_;
  int vocabulary_;
  int window_;
  std::vector<int> positions_;  // In the target, of the rows that the runtime holds and then of those that wait.
  std::vector<Token> tokens_, taken_tokens_;
  FloatList features_, encoded_;
  std::vector<Floats> parts_;
  // Copies of the last rows, made only as the window comes to its end.
  std::vector<Token> spare_tokens_;
  FloatList spare_features_;
};

// One queue for each sequence.
class FeatureQueues final : public Resumable {
 public:
  FeatureQueues(Runtime& runtime, const DrafterSetting& setting, FeatureRange range, int vocabulary,
                Runtime* encoder = nullptr);

  auto& operator[](this auto& self, int sequence) { return self.queues_[sequence]; }

  const SnapshotMemory& memory() const override { return runtime_.memory(); }
  Snapshot save(int sequence) override { return queues_[sequence].save(); }
  void restore(int sequence, const Snapshot& snapshot) override { queues_[sequence].restore(snapshot); }

 private:
  Runtime& runtime_;
  std::vector<FeatureQueue> queues_;
};

}  // namespace gallop
