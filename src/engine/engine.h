#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "engine/placement/device_options.h"
#include "engine/request.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

enum class DraftSource { kHistory, kRecycle, kModel, kMtp, kDflash, kDflash2, kDspark, kEagle3 };

struct CacheOptions {
  std::optional<int64_t> ram_mib;  // Beyond the context. Absent is 8192, or what fits; -1 is all that fits.
  std::optional<int> checkpoints;  // Of recurrent state, for each slot. Absent is as many as the memory takes.
  int spacing = 8192;              // A prompt gets a checkpoint at least once in this many tokens; 0 or less is off.
  std::filesystem::path folder;    // If not empty, the cache is also kept there.
  int64_t folder_mib = 16384;
};

struct FitOptions {
  bool enabled = true;  // Shrinks what was left unset to the machine's memory, and refuses what cannot fit.
  // Left for other programs on each device, but at most an eighth of its memory. The first is also the host's, and the
  // last serves for the rest.
  std::vector<int64_t> margins_mib = {1024};
  int least_context = 4096;
};

inline constexpr int kMaxImageTokens = 16384;

struct ImageOptions {
  std::filesystem::path projector;    // Empty: the model reads only text.
  bool is_optional = false;           // Nobody asked for it, so one that does not fit is passed over.
  bool offload = true;                // False runs it on our own kernels.
  std::optional<std::string> device;  // Absent is that of the last layers, and empty the host.
  std::optional<int> least_tokens, most_tokens;
};

struct EngineOptions {
  std::filesystem::path model;
  std::filesystem::path draft_model;  // May be empty.
  int context_size = 0;               // Tokens of cache, shared by all slots; 0 is the trained length, or what fits.
  int slots = 4;                      // Requests that run at once; more wait.
  int threads = 0;                    // 0 is one for each core.
  // Absent: every source that can run. Naming kModel with no draft model is an error. kDflash admits DFlash2 and
  // DSpark files too.
  std::optional<std::set<DraftSource>> draft_sources;
  int max_draft = 32;  // The deepest draft.
  TensorType key_type = TensorType::kF16;
  TensorType value_type = TensorType::kF16;
  TensorType draft_key_type = TensorType::kF16;
  TensorType draft_value_type = TensorType::kF16;
  std::optional<int> draft_window;  // The most tokens that a drafter keeps of one request.
  bool repack = true;               // False leaves the weights in the mapped file.
  RopeOverrides rope;
  std::vector<MetadataOverride> metadata;
  DeviceOptions devices;
  // The most that one request may use of the context; 0 is all. With no context size, each slot gets this much.
  int slot_context = 0;
  bool lock_weights = false;  // Keeps repacked weights out of swap.
  CacheOptions cache;
  FitOptions fit;
  ImageOptions images;
};

struct ModelInfo {
  std::string architecture;
  std::string name;           // `general.name`, or the file's stem.
  std::string chat_template;  // Empty if the file has none.
  int trained_context = 0;
  int context_size = 0;  // The most that one request can use.
  int vocabulary_size = 0;
  int embedding_width = 0;
  int64_t parameters = 0;
  int64_t file_bytes = 0;
};

class Channel;
class Projector;

// The receiving end of one request. Destroying it cancels the request.
class Generation {
 public:
  explicit Generation(std::shared_ptr<Channel> channel);
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation&&) = delete;
  ~Generation();

  // Everything produced since the last call, or nothing if `timeout` passes first. The last update has an `ending`.
  std::optional<Update> next(std::chrono::milliseconds timeout);
  // Closes the reply's thought, if it is in one. Any thread may call this.
  void end_thought() const;

 private:
  std::shared_ptr<Channel> channel_;
};

// A loaded model and the thread that runs it. Any thread may call any method.
class Engine {
 public:
  // Loads the models, measures what a pass costs, and logs what will run. Throws an Error that names the cause.
  explicit Engine(const EngineOptions& options);
  // Ends unfinished requests with StopReason::kFailure.
  ~Engine();

  const Tokenizer& tokenizer() const;
  const ModelInfo& info() const;
  const Projector* projector() const;  // Null if the model reads only text.
  const std::vector<MemoryUse>& memory() const;
  Activity activity() const;
  std::vector<SlotStatus> slots() const;

  // Throws ContextOverflow, or an Error for an empty prompt, an unknown token or a bad sampling parameter. The engine
  // logs one line for each finished request.
  Generation submit(Request request);

  // These wait until the slot is idle, and throw an Error that names the cause. A slot that last served another owner
  // counts as empty, and only the owner who saved a file can restore it.
  SlotFile save_slot(int slot, int owner, const std::filesystem::path& file);
  SlotFile restore_slot(int slot, int owner, const std::filesystem::path& file);
  // Returns how many tokens it held.
  int erase_slot(int slot, int owner);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace gallop
