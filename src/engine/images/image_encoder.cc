#include "engine/images/image_encoder.h"

#include <algorithm>

#include "base/log.h"
#include "engine/decoder.h"
#include "engine/memory_plan.h"

namespace gallop {
namespace {

constexpr double kShortestSpellMs = 20;
constexpr double kLongestSpellMs = 250;

// The fault of the file, where any other failure is ours.
class BadImage : public Error {
 public:
  using Error::Error;
};

}  // namespace

void ImageEncoder::serve(std::span<Slot* const> slots) {
  spell_ms_ = std::clamp(std::exchange(since_, {}).elapsed_ms(), kShortestSpellMs, kLongestSpellMs);
  for (Slot* slot : slots) {
    Job& job = *slot->job;
    try {
      while (slot->awaited_image() != nullptr && supply(*slot)) continue;
    } catch (const std::exception& error) {
      work_.reset();
      const bool is_bad_image = dynamic_cast<const BadImage*>(&error) != nullptr;
      if (!is_bad_image && device_) {
        log::warning("images move to the CPU: {}", error.what());
        tower_.reset();
        device_.reset();
        continue;
      }
      job.end_with_failure(error.what(), is_bad_image);
      job.publish();
    }
  }
  drop_unwanted(slots);
  since_ = {};
}

void ImageEncoder::drop_unwanted(std::span<Slot* const> slots) {
  const auto awaits_work = [&](const Slot* slot) {
    const PromptImages::Placed* awaited = slot->awaited_image();
    return awaited != nullptr && !slot->job->channel()->cancelled() &&
           work_->key == Key{slot->owner, awaited->image->digest};
  };
  if (work_ && std::ranges::none_of(slots, awaits_work)) work_.reset();
}

// Returns whether the slot has got the image that it awaited.
bool ImageEncoder::supply(Slot& slot) {
  PromptImages::Placed& awaited = *slot.awaited_image();
  const Key key{slot.owner, awaited.image->digest};
  awaited.embeddings = recall(key);
  if (awaited.embeddings) return true;
  if (!work_) work_.emplace(key);
  if (work_->key == key) awaited.embeddings = encode(key, awaited.image);
  if (!awaited.embeddings) return false;
  const double ms = std::exchange(work_, std::nullopt)->stopwatch.elapsed_ms();
  log::info("slot {}: encoded an image of {} by {} tokens in {:.2f} s", slot.sequence, awaited.image->grid.width,
            awaited.image->grid.height, ms / 1000);
  return true;
}

Embeddings ImageEncoder::recall(const Key& key) {
  const auto found = std::ranges::find(kept_, key, &std::pair<Key, Embeddings>::first);
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return found->second;
}

// Null if the spell ends first.
Embeddings ImageEncoder::encode(const Key& key, const SharedImage& image) {
  if (!work_->encoding) {
    std::optional<vision::Patches> patches = decode(key, image);
    if (!patches) return nullptr;
    if (!tower_) tower_ = vision::make_tower_runtime(model_.tower, device_, pool_);
    work_->encoding = tower_->start(*std::move(patches));
  }
  while (ms_left() > 0) {
    if (work_->encoding->advance()) return keep(key, work_->encoding->take_result());
  }
  return nullptr;
}

std::optional<vision::Patches> ImageEncoder::decode(const Key& key, const SharedImage& image) {
  const auto is_ready = [&] {
    return decoded_.wait_for(std::chrono::duration<double, std::milli>(ms_left())) == std::future_status::ready;
  };
  if (decoded_.valid() && being_decoded_ != key && is_ready()) decoded_ = {};
  if (!decoded_.valid()) {
    being_decoded_ = key;
    decoded_ =
        std::async(std::launch::async, [this, image] { return model_.cut(decode_picture(image->file), image->grid); });
  }
  if (being_decoded_ != key || !is_ready()) return std::nullopt;
  try {
    return decoded_.get();
  } catch (const Error& error) {
    throw BadImage(error.what());
  }
}

Embeddings ImageEncoder::keep(const Key& key, std::vector<float> rows) {
  kept_.emplace_front(key, std::make_shared<const std::vector<float>>(std::move(rows)));
  size_t bytes = 0;
  const auto overflows = [&](const auto& entry) {
    return (bytes += std::span(*entry.second).size_bytes()) > kEmbeddingCacheBytes && &entry != &kept_.front();
  };
  kept_.erase(std::ranges::find_if(kept_, overflows), kept_.end());
  return kept_.front().second;
}

}  // namespace gallop
