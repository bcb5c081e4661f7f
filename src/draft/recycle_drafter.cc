#include "draft/recycle_drafter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/memory.h"

namespace gallop {
namespace {

constexpr int kIndexBits = 17;
constexpr int kMemory = 8;  // An entry is the mean of about this many rows.

struct Cue {
  int owner;
  Token previous, token;

  bool operator==(const Cue&) const = default;
};

// Candidates here hold probabilities.
struct alignas(64) Entry {
  Cue cue;
  int rows;
  std::array<Candidate, kFavourites> favourites;

  void add(std::span<const Candidate> row) {
    rows = std::min(rows + 1, kMemory);
    const float share = 1.0F / static_cast<float>(rows);
    for (Candidate& each : favourites) each.logit *= 1 - share;
    for (const auto [token, probability] : row) {
      if (auto* known = std::ranges::find(favourites, token, &Candidate::token); known != favourites.end()) {
        known->logit += share * probability;
      } else if (auto* least = std::ranges::min_element(favourites, {}, &Candidate::logit);
                 least->logit < share * probability) {
        *least = {token, share * probability};
      }
    }
    std::ranges::sort(favourites, std::greater(), &Candidate::logit);
  }
};

class RecycleDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "recycle"; }

  void propose(std::span<Draft* const> drafts, int source) override {
    for (Draft* draft : drafts) {
      for (const int node : draft->frontier) {
        std::array<Token, 2> pair = {kNoToken, kNoToken};
        draft->tree.tail(draft->context, node, pair);
        if (!offer(*draft, node, source, Cue{draft->owner, pair[0], pair[1]}, true)) {
          offer(*draft, node, source, Cue{draft->owner, kNoToken, pair[1]}, false);
        }
      }
    }
  }

  void observe(const PassReport& report) override {
    for (const VerifiedRow& row : report.rows) {
      for (const Cue cue : {Cue{report.owner, row.previous, row.token}, Cue{report.owner, kNoToken, row.token}}) {
        Entry& entry = entry_for(cue);
        if (entry.rows == 0 || entry.cue != cue) entry = {cue};
        entry.add(row.favourites);
      }
    }
  }

 private:
  Entry& entry_for(Cue cue) const {
    uint64_t hash = 0;
    for (const int part : {cue.owner, cue.previous, cue.token})
      hash = (std::rotl(hash, 23) + part + 2) * 0x9E3779B97F4A7C15;
    return index_.data<Entry>()[hash >> (64 - kIndexBits)];
  }

  bool offer(Draft& draft, int node, int source, Cue cue, bool of_pair) const {
    const Entry& entry = entry_for(cue);
    if (entry.rows == 0 || entry.cue != cue) return false;
    std::array candidates = entry.favourites;
    float mass = 0;
    for (Candidate& each : candidates) mass += std::exchange(each.logit, std::log(each.logit + 1e-9F));
    const int kind = std::bit_width(static_cast<unsigned>(entry.rows)) + (of_pair ? kMemory : 0);
    offer_candidates(draft, node, source, candidates, mass * (of_pair ? 0.65F : 0.4F), kind);
    return true;
  }

  Memory index_{sizeof(Entry) << kIndexBits};
};

}  // namespace

std::unique_ptr<Drafter> make_recycle_drafter() { return std::make_unique<RecycleDrafter>(); }

}  // namespace gallop
