#include "draft/forced_drafter.h"

#include <array>

namespace gallop {
namespace {

class ForcedDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "forced"; }

  void propose(std::span<Draft* const> drafts, int source) override {
    // The text is certain, but the model may cut it into other tokens.
    constexpr float kChance = 0.9F;
    std::array<Token, kMaxDrafts> path;
    for (Draft* draft : drafts) {
      if (draft->guide == nullptr) continue;
      for (const int node : draft->frontier) {
        const Token token = draft->guide->forced(draft->tree.path(node, path));
        if (token != kNoToken) draft->tree.offer(node, token, source, {kChance});
      }
    }
  }

  void observe(const PassReport& /*report*/) override {}
};

}  // namespace

std::unique_ptr<Drafter> make_forced_drafter() { return std::make_unique<ForcedDrafter>(); }

}  // namespace gallop
