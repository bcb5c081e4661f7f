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

// Candidates here hold probabilities.
struct alignas(64) Entry {
  uint64_t key;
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

// Token ids have at most 24 bits.
uint64_t key_of(int owner, Token previous, Token token) {
  return static_cast<uint64_t>(owner) << 49 | static_cast<uint64_t>(previous + 2) << 24 | token;
}

class RecycleDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "recycle"; }

  void propose(std::span<Draft* const> drafts, int source) override {
    for (Draft* draft : drafts) {
      for (const int node : draft->frontier) {
        std::array<Token, 2> pair = {kNoToken, kNoToken};
        draft->tree.tail(draft->context, node, pair);
        if (!offer(*draft, node, source, key_of(draft->owner, pair[0], pair[1]), true)) {
          offer(*draft, node, source, key_of(draft->owner, kNoToken, pair[1]), false);
        }
      }
    }
  }

  void observe(const PassReport& report) override {
    for (const VerifiedRow& row : report.rows) {
      for (const uint64_t key :
           {key_of(report.owner, row.previous, row.token), key_of(report.owner, kNoToken, row.token)}) {
        Entry& entry = entry_for(key);
        if (entry.key != key) entry = {key};
        entry.add(row.favourites);
      }
    }
  }

 private:
  Entry& entry_for(uint64_t key) const { return index_.data<Entry>()[key * 0x9E3779B97F4A7C15 >> (64 - kIndexBits)]; }

  bool offer(Draft& draft, int node, int source, uint64_t key, bool of_pair) const {
    const Entry& entry = entry_for(key);
    if (entry.key != key) return false;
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
