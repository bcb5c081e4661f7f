#include "chat/jinja/budget.h"

#include <algorithm>

#include "base/error.h"
#include "base/stack.h"
#include "base/text.h"

namespace gallop::jinja {

namespace {

constexpr size_t kBytesPerStep = 32;
constexpr size_t kMaxBytes = size_t{256} << 20;
constexpr int kMaxDepth = 1500;

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget(size_t max_steps) : max_steps_(max_steps) { current = this; }

Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t steps) {
  if (current == nullptr) return;
  current->steps_ += steps;
  if (current->steps_ > current->max_steps_) fail("it takes more than {} steps", current->max_steps_);
}

void Budget::spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesPerStep); }

void Budget::allocate(size_t bytes) {
  if (current == nullptr) return;
  if (bytes > kMaxBytes - current->bytes_) fail("it needs more than {} of memory", format_bytes(kMaxBytes));
  spend_on_bytes(bytes);
  current->bytes_ += bytes;
}

void Budget::release(size_t bytes) {
  if (current != nullptr) current->bytes_ -= std::min(bytes, current->bytes_);
}

Budget::Level::Level() {
  spend(1);
  if (current == nullptr) return;
  if (current->depth_ == kMaxDepth || stack_runs_low()) {
    fail("it nests or recurses more than {} levels deep", current->depth_);
  }
  ++current->depth_;
}

Budget::Level::~Level() {
  if (current != nullptr) --current->depth_;
}

}  // namespace gallop::jinja
