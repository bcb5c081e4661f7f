#include "draft/history_drafter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>

#include "base/memory.h"

namespace gallop {
namespace {

constexpr std::array kPhraseLengths = {1, 2, 3, 4, 6, 10, 16, 32};
constexpr int kLongest = kPhraseLengths.back();
constexpr uint32_t kRingTokens = 1 << 19;  // For each sequence.
constexpr int kPhraseBits = 20;
constexpr int kMostOffers = 3;

// Where a phrase was last seen. A place is that of the token after it, and may since have been overwritten.
struct Sighting {
  uint32_t latest;
  uint32_t rival;  // The latest place where it went on differently, or 0.
  uint16_t tag;
  uint16_t repeats;  // How often in a row it has gone on the same way.
};

struct Written {
  Token token;
  int owner;
};

// The hash of each length of phrase that ends `text`.
template <class Visit>
void for_each_phrase(std::span<const Token> text, int owner, const Visit& visit) {
  uint64_t hash = static_cast<uint64_t>(owner) << 8;
  int hashed = 0;
  for (const int length : kPhraseLengths) {
    if (length > std::ssize(text)) return;
    for (; hashed < length; ++hashed)
      hash = (std::rotl(hash, 23) + text[text.size() - 1 - hashed] + 1) * 0x9E3779B97F4A7C15;
    visit(hash >> (64 - kPhraseBits), static_cast<uint16_t>(hash >> 24));
  }
}

class HistoryDrafter final : public Drafter {
 public:
  explicit HistoryDrafter(int sequences)
      : rings_(sequences), text_(sizeof(Written) * kRingTokens * sequences), index_(sizeof(Sighting) << kPhraseBits) {}

  std::string_view name() const override { return "history"; }

  void propose(std::span<Draft* const> drafts, int source) override {
    for (Draft* draft : drafts) {
      for (const int node : draft->frontier) continue_node(*draft, node, source);
    }
  }

  void observe(const PassReport& report) override {
    const std::span context = report.context;
    const int sequence = report.sequence;
    const int known = report.known;
    const int length = static_cast<int>(context.size());
    const bool continues = std::exchange(rings_[sequence].observed, length) == known;
    // After a jump, the text before it is written again, for matches to be measured against.
    for (int i = continues ? known : std::max(0, known - kLongest); i < length; ++i) {
      const uint32_t place = sequence * kRingTokens + rings_[sequence].written++ % kRingTokens;
      text()[place] = {context[i], report.owner};
      if (i >= known) index(context.first(i), place);
    }
  }

 private:
  struct Ring {
    uint32_t written = 1;  // Place 0 stands for none.
    int observed = 0;
  };
  struct Match {
    int length = 0;
    Token next = kNoToken;
    bool repeated = false, contested = false;
  };

  Written* text() const { return text_.data<Written>(); }

  void index(std::span<const Token> before, uint32_t place) {
    for_each_phrase(before, text()[place].owner, [&](size_t slot, uint16_t tag) {
      Sighting& entry = index_.data<Sighting>()[slot];
      if (entry.tag != tag || entry.latest == 0) {
        entry = {place, 0, tag, 0};
      } else if (text()[entry.latest].token == text()[place].token) {
        entry = {place, entry.rival, tag, static_cast<uint16_t>(std::min(entry.repeats + 1, 255))};
      } else {
        entry = {place, entry.latest, tag, 0};
      }
    });
  }

  int match_length(std::span<const Token> tail, int owner, uint32_t place) const {
    if (text()[place].owner != owner) return 0;
    const Written* ring = text() + (place - place % kRingTokens);
    int length = 0;
    while (length < std::ssize(tail) &&
           ring[(place - 1 - length) % kRingTokens].token == tail[tail.size() - 1 - length])
      ++length;
    return length;
  }

  void continue_node(Draft& draft, int node, int source) const {
    std::array<Token, kLongest> buffer;
    const std::span tail = draft.tree.tail(draft.context, node, buffer);
    std::array<Match, 2 * kPhraseLengths.size()> matches;
    auto next = matches.rbegin();
    for_each_phrase(tail, draft.owner, [&](size_t slot, uint16_t tag) {
      const Sighting& entry = index_.data<Sighting>()[slot];
      if (entry.tag != tag || entry.latest == 0) return;
      if (entry.rival != 0)
        *next++ = {match_length(tail, draft.owner, entry.rival), text()[entry.rival].token, false, true};
      *next++ = {match_length(tail, draft.owner, entry.latest), text()[entry.latest].token, entry.repeats > 0,
                 entry.rival != 0};
    });

    // A first guess, for each power of two of the match's length, which the calibrator refines.
    constexpr std::array kChances = {0.12F, 0.3F, 0.55F, 0.75F, 0.9F, 0.97F};
    float left = 1;
    for (int rank = 0; rank < kMostOffers; ++rank) {
      const Match best = std::ranges::max(matches, {}, &Match::length);
      if (best.length == 0) return;
      const int scale = std::bit_width(static_cast<unsigned>(best.length)) - 1;
      const float chance = left * kChances[scale] * (best.contested && !best.repeated ? 0.7F : 1);
      const int traits = rank > 0 ? 4 : (best.repeated ? 1 : 0) + (best.contested ? 2 : 0);
      draft.tree.offer(node, best.next, source, {chance, 5 * scale + traits});
      left = (left - chance) / 2;
      for (Match& match : matches) match.length = match.next == best.next ? 0 : match.length;
    }
  }

  std::vector<Ring> rings_;
  Memory text_, index_;
};

}  // namespace

std::unique_ptr<Drafter> make_history_drafter(int sequences) { return std::make_unique<HistoryDrafter>(sequences); }

}  // namespace gallop
