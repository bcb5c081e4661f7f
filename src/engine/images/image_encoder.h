#pragma once

#include <future>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include "base/stopwatch.h"
#include "engine/images/prompt_images.h"
#include "models/vision/vision_model.h"

namespace gallop {

struct Slot;

// Turns images into embeddings, one at a time, in short spells between the engine's passes. It keeps the latest.
class ImageEncoder {
 public:
  // The references must outlive this. If the device fails, the host takes over.
  ImageEncoder(const VisionModel& model, DevicePtr device, ThreadPool& pool)
      : model_(model), device_(std::move(device)), pool_(pool) {}

  // Works on the images that the jobs of `slots` await, oldest first, for about as long as the engine has worked since
  // the last call. A job whose image cannot be encoded ends with a failure.
  void serve(std::span<Slot* const> slots);

 private:
  // Owners share nothing, lest one learn from the speed what another has sent.
  struct Key {
    int owner;
    Image::Digest digest;

    bool operator==(const Key&) const = default;
  };
  struct Work {
    Key key;
    std::unique_ptr<vision::Encoding> encoding;  // Null while the file is being decoded.
    Stopwatch stopwatch;
  };

  void drop_unwanted(std::span<Slot* const> slots);
  bool supply(Slot& slot);
  Embeddings recall(const Key& key);
  Embeddings encode(const Key& key, const SharedImage& image);
  std::optional<vision::Patches> decode(const Key& key, const SharedImage& image);
  Embeddings keep(const Key& key, std::vector<float> rows);
  double ms_left() const { return spell_ms_ - since_.elapsed_ms(); }

  const VisionModel& model_;
  DevicePtr device_;
  ThreadPool& pool_;
  std::unique_ptr<vision::TowerRuntime> tower_;
  std::optional<Work> work_;
  // On a thread of its own, which cannot be stopped, so it may outlast the work that it was for.
  std::future<vision::Patches> decoded_;
  Key being_decoded_{};
  std::list<std::pair<Key, Embeddings>> kept_;  // The latest first.
  Stopwatch since_;                             // The start of this spell, or else the end of the last.
  double spell_ms_ = 0;
};

}  // namespace gallop
