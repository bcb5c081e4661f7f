#include "engine/cache/marks.h"

#include <algorithm>
#include <map>

#include "base/ranges.h"

#include "engine/images/image.h"

namespace gallop {
namespace {

constexpr int kMostHeaderTokens = 16;
constexpr int kRecentMessages = 3;
constexpr int kLeastOldGap = 256;
// A last chunk this wide costs no more for each row than a long one.
constexpr int kTailTokens = 8;

int end_of_header(std::span<const Token> prompt, int start, const Tokenizer& tokenizer) {
  bool opened = false;
  for (int at = start; at < std::min<int>(start + kMostHeaderTokens, prompt.size()); ++at) {
    if (opened && tokenizer.piece(prompt[at]).contains('\n')) return at + 1;
    opened = opened || tokenizer.is_control(prompt[at]);
  }
  return start;
}

// For each place that is worth a checkpoint, how far it must be from the one before.
std::map<int, int> worthy_places(const PromptOutline& prompt) {
  std::map<int, int> places;
  const auto starts = prompt.message_starts;
  for (const auto [index, start] : enumerate(starts)) {
    const bool matters = index == 0 || index + kRecentMessages >= std::ssize(starts);
    // The last token is read again in any case, for its logits.
    places[std::min(start, prompt.length - 1)] =
        matters ? kLeastCheckpointGap : std::max(kLeastOldGap, (prompt.length - start) / 4);
  }
  // For a retry. In a chat, the start of the reply has just been marked.
  places[prompt.length - kTailTokens] = 2 * kLeastCheckpointGap;
  if (!places.empty() && places.rbegin()->first > prompt.length - kTailTokens)
    places.erase(prompt.length - kTailTokens);
  int& gap_at_parting = places.try_emplace(prompt.parted, prompt.length).first->second;
  gap_at_parting = std::min(gap_at_parting, 2 * kLeastCheckpointGap);
  return places;
}

}  // namespace

std::vector<int> message_starts(std::span<const Token> prompt, const Tokenizer& tokenizer) {
  std::vector<int> starts;
  for (int at = 0; at < std::ssize(prompt); ++at) {
    if (at > 0 && is_of_image(prompt[at - 1]) && !is_of_image(prompt[at])) starts.push_back(at + 1);
    if (!tokenizer.ends_generation(prompt[at])) continue;
    starts.push_back(end_of_header(prompt, at + 1, tokenizer));
    at = starts.back() - 1;
  }
  return starts;
}

std::vector<int> checkpoint_marks(const PromptOutline& prompt, int spacing) {
  std::vector<int> marks;
  int last = prompt.resumed;
  for (const auto [place, least_gap] : worthy_places(prompt)) {
    while (spacing > 0 && place - last > spacing) marks.push_back(last += spacing);
    if (place - last >= least_gap) marks.push_back(last = place);
  }
  return marks;
}

}  // namespace gallop
