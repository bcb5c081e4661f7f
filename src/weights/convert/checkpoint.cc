#include "weights/convert/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "weights/convert/vocabulary.h"
#include "weights/progress.h"

namespace gallop::convert {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSmallModel = 1'000'000'000;
constexpr int64_t kBatchWeights = 1 << 23;
constexpr uint32_t kQuantizationVersion = 2;

JsonNode load_config(const fs::path& folder) {
  if (!fs::exists(folder / kConfigFile)) fail("{} has no {}, so it is not a checkpoint", folder.string(), kConfigFile);
  return JsonNode::load(folder / kConfigFile);
}

// Encodes tensors a batch of rows at a time.
class Encoder {
 public:
  Encoder(std::string label, uint64_t total_bytes) : progress_(std::move(label), total_bytes) {}

  void encode(const Tensor& tensor, const Source& source, const GgufWriter::Sink& sink) {
    const int64_t batch = std::max<int64_t>(kBatchWeights / tensor.columns(), 1);
    for (int64_t first = 0; first < tensor.rows(); first += batch) {
      encode_rows(tensor, source, first, std::min(batch, tensor.rows() - first));
      std::ranges::for_each(source.mapped, MappedFile::release);
      sink(blocks_);
      progress_.update(written_ += blocks_.size());
    }
  }

 private:
  void encode_rows(const Tensor& tensor, const Source& source, int64_t first, int64_t count) {
    const size_t row_bytes = byte_size(tensor.type, tensor.columns());
    blocks_.resize(count * row_bytes);
    pool_.for_each(count, [&](int row) {
      std::vector<float> values(tensor.columns());
      source.read(first + row, values);
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        fail("the checkpoint is damaged: {} would hold a NaN or an infinity", tensor.name);
      }
      quantize(tensor.type, values, tensor.columns(), std::span(blocks_).subspan(row * row_bytes, row_bytes));
    });
  }

  ThreadPool pool_{default_thread_count()};
  Progress progress_;
  std::vector<std::byte> blocks_;
  uint64_t written_ = 0;
};

void add_sampling_defaults(const JsonNode& generation, GgufWriter& writer) {
  if (const JsonNode top_k = generation["top_k"]) {
    writer.set("general.sampling.top_k", static_cast<int32_t>(top_k.get<int64_t>()));
  }
  for (const auto& [name, key] : {std::pair{"temperature", "temp"},
                                  {"top_p", "top_p"},
                                  {"min_p", "min_p"},
                                  {"repetition_penalty", "penalty_repeat"}}) {
    if (const JsonNode value = generation[name]) {
      writer.set(std::format("general.sampling.{}", key), static_cast<float>(value.get<double>()));
    }
  }
}

}  // namespace

Checkpoint::Checkpoint(const fs::path& folder, const fs::path& target)
    : folder_(folder),
      target_(target),
      config_(load_config(folder)),
      target_config_(target.empty() ? JsonNode::parse("null", "the target's config") : load_config(target)),
      architecture_(&Architecture::of(config_)),
      weights_(folder) {
  if (!target.empty() && !architecture_->is_drafter) fail("{} is not a drafter, so it has no target", folder.string());
}

const Recipe& Checkpoint::recipe(std::string_view type) const {
  if (!type.empty()) return Recipe::named(type);
  int64_t parameters = 0;
  for (const auto& [name, tensor] : weights_.tensors()) parameters += tensor.weights();
  return Recipe::named(parameters < kSmallModel ? "Q8_0" : "Q4_K_M");
}

void Checkpoint::write_gguf(const fs::path& output, const Recipe& recipe, const std::string& name) const {
  GgufWriter writer;
  writer.set("general.architecture", std::string(architecture_->name));
  writer.set("general.type", "model");
  writer.set("general.name", name);
  writer.set("general.file_type", recipe.file_type);
  writer.set("general.quantization_version", kQuantizationVersion);
  add_sampling_defaults(JsonNode::load_if_present(folder_ / "generation_config.json"), writer);

  Plan plan(architecture_->name, config_, target_config_, weights_, writer);
  architecture_->describe(plan);
  std::vector<Tensor> tensors = plan.finish();
  recipe.assign_types(tensors);
  if (const fs::path& tokenizer = architecture_->is_drafter ? target_ : folder_; !tokenizer.empty()) {
    add_vocabulary(tokenizer, plan.target_config().otherwise(plan.config()), plan.sizes().vocabulary, writer);
    add_chat_templates(tokenizer, writer);
  }

  uint64_t total_bytes = 0;
  for (const Tensor& tensor : tensors) total_bytes += byte_size(tensor.type, tensor.weights());
  Encoder encoder(std::format("converting {} to {}", name, recipe.name), total_bytes);
  for (const Tensor& tensor : tensors) {
    writer.add_tensor(tensor.name, tensor.type, tensor.shape,
                      [&](const GgufWriter::Sink& sink) { encoder.encode(tensor, plan.source(tensor.name), sink); });
  }
  writer.save(output);
}

std::string folder_name(const fs::path& folder) { return fs::canonical(folder).filename().string(); }

}  // namespace gallop::convert
