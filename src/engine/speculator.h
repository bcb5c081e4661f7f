#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "draft/calibrator.h"
#include "draft/drafter.h"
#include "engine/clock.h"
#include "engine/drafter_account.h"
#include "engine/planner.h"

namespace gallop {

struct Source {
  std::unique_ptr<Drafter> drafter;
  std::optional<DrafterAccount> account;  // For one so costly that each call is weighed against its gain.
  bool only_for_guided = false;           // Such a source comes last, and the statistics of other replies leave it out.
  bool broken = false;
  bool pause_logged = false;

  bool in_use() const { return !broken && !(account && account->paused()); }
};

// A sequence's tree, and the part of it that the pass verifies, as a Branch wants it.
struct Proposal {
  Draft draft;
  std::vector<int> nodes;
  std::vector<Token> tokens;
  std::vector<int> parents;

  void reset(const DraftRequest& request);
  // The index among the verified drafts, or -1.
  int index_of(int node) const;
};

// Milliseconds since some moment.
using Clock = std::function<double()>;

// Grows one tree for each sequence from all the sources, for as long as that pays, and picks the nodes to verify.
class Speculator {
 public:
  // Where sources disagree, the earlier one's claim counts for more.
  Speculator(std::vector<Source> sources, const CostCurve& target_costs, bool takes_forks, Clock clock = planning_ms);

  double now_ms() const { return clock_(); }
  std::span<const Source> sources() const { return sources_; }
  const Planner& planner() const { return planner_; }

  // Each proposal's draft has only its root.
  void propose(std::span<Proposal* const> proposals, const Load& load);
  // `truth` followed `node`.
  void learn(const Draft& draft, int node, Token truth);
  // Whether a prompt is worth the cost of its features.
  bool wants_features() const;
  void observe(PassReport report);
  void truncate(int sequence, int length);
  void finish_step(const Load& load, double pass_ms, double step_ms);

 private:
  struct Choice {
    float reach;
    Proposal* proposal;
    int node;
  };

  void grow_cheaply(std::span<Proposal* const> proposals);
  bool run_round(int source, std::span<Proposal* const> proposals, const Load& load);
  bool find_frontiers(int source, std::span<Proposal* const> proposals, bool costly);
  void consult(int source);
  void bar_forbidden(Draft& draft) const;
  void rank(std::span<Proposal* const> proposals, const Load& load);

  std::vector<Source> sources_;
  Planner planner_;
  bool takes_forks_;
  Clock clock_;
  Calibrator calibrator_;
  bool drafting_ = false;  // In this step.
  Planner::Plan plan_;
  std::vector<Draft*> asked_;
  std::vector<Choice> choices_;
  std::vector<float> reaches_;
};

}  // namespace gallop
