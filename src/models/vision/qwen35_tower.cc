#include <algorithm>
#include <cmath>

#include "kernels/cache_page.h"
#include "models/model_reader.h"
#include "models/vision/vision_model.h"
#include "weights/blame.h"

namespace gallop {
namespace {

constexpr std::string_view kProjectorType = "qwen3vl_merger";
constexpr TokenLimits kUsualLimits{8, 4096};
constexpr double kTowerRopeBase = 10000;

class TowerReader {
 public:
  explicit TowerReader(const Gguf& file) : reader_(file, "clip.vision") {}

  const Metadata& keys() const { return reader_.keys(); }
  int width() const { return reader_.width(); }

  Tensor tensor(const std::string& name, const std::vector<int64_t>& shape) const {
    Tensor found = reader_.weights(name, shape.size());
    if (found.shape != shape) {
      fail("{} has the shape {}, but the rest of the projector needs {}", name, format_shape(found.shape),
           format_shape(shape));
    }
    return found;
  }

  Matrix matrix(const std::string& stem, int inputs, int outputs) const {
    return {tensor(stem + ".weight", {inputs, outputs}), reader_.floats(stem + ".bias", outputs)};
  }

  // A convolution whose stride is its size.
  Matrix patch_kernel(const std::string& name, int side, const std::string& bias = "") const {
    Matrix kernel{tensor(name, {side, side, 3, width()})};
    kernel.tensor.shape = {int64_t{3} * side * side, width()};
    if (!bias.empty()) kernel.bias = reader_.floats(bias, width());
    return kernel;
  }

  vision::LayerNorm norm(const std::string& stem) const {
    return {{reader_.floats(stem + ".weight", width()),
             static_cast<float>(keys().positive("attention.layer_norm_epsilon"))},
            reader_.floats(stem + ".bias", width())};
  }

 private:
  ModelReader reader_;
};

// Half of the pairs turn by the patch's row, and half by its column.
Rope tower_rope(int head_size) {
  const int run = head_size / 4;
  Rope rope{.sections = {0, run, run}};
  for (int pair = 0; pair < 2 * run; ++pair) {
    rope.frequencies.push_back(static_cast<float>(std::pow(kTowerRopeBase, -1.0 * (pair % run) / run)));
  }
  return rope;
}

vision::Tower record_tower(const TowerReader& reader, int patch_pixels, int token_patches) {
  using namespace vision;
  const Metadata& keys = reader.keys();
  const int width = reader.width();
  const int hidden = keys.count("feed_forward_length");
  Tower tower{width, keys.integer("attention.head_count", 1, width)};
  if (width % (4 * tower.heads) != 0 || tower.head_size() > kernels::kMaxHeadSize) {
    fail("a width of {} cannot form {} heads", width, tower.heads);
  }
  tower.rope = tower_rope(tower.head_size());

  // The kernels are for two frames of a video, and a still image is both.
  tower.ops = {AddPixels{reader.patch_kernel("v.patch_embd.weight", patch_pixels, "v.patch_embd.bias")},
               AddPixels{reader.patch_kernel("v.patch_embd.weight.1", patch_pixels)}};
  for (int index = 0; index < keys.count("block_count"); ++index) {
    const std::string block = std::format("v.blk.{}.", index);
    tower.ops.emplace_back(
        vision::Remember{reader.norm(block + "ln1"), reader.matrix(block + "attn_qkv", width, 3 * width)});
    tower.ops.emplace_back(Attend{reader.matrix(block + "attn_out", width, width)});
    tower.ops.emplace_back(FeedForward{{reader.norm(block + "ln2"), reader.matrix(block + "ffn_up", width, hidden),
                                        Gelu::kTanh, reader.matrix(block + "ffn_down", hidden, width)}});
  }
  const int merged = token_patches * token_patches * width;
  tower.ops.emplace_back(Merge{{reader.norm("v.post_ln"), reader.matrix("mm.0", merged, merged), Gelu::kErf,
                                reader.matrix("mm.2", merged, keys.count("projection_dim"))}});
  return tower;
}

void refuse_other_projectors(const Gguf& file) {
  if (file.find<std::string_view>("general.architecture") != "clip") fail("this is not a projector (an mmproj file)");
  const auto type = file.find<std::string_view>("clip.projector_type").value_or("");
  if (type != kProjectorType) fail("the projector type \"{}\" is not supported; Gallop runs {}", type, kProjectorType);
  if (std::ranges::any_of(file.tensors(), [](const Tensor& each) { return each.name.starts_with("v.deepstack"); })) {
    fail("this projector is Qwen3-VL's, with DeepStack layers; Gallop runs that of Qwen3.5 and its successors");
  }
}

std::vector<float> read_colours(const Metadata& keys, std::string_view key) {
  const auto values = keys.get<std::vector<float>>(key);
  if (values.size() != 3) fail("{} needs a number for each of 3 colours", keys.name(key));
  return values;
}

}  // namespace

VisionModel::VisionModel(const Gguf& file) {
  blaming(file.path(), [&] {
    refuse_other_projectors(file);
    const TowerReader reader(file);
    const Metadata& keys = reader.keys();
    patch_pixels = keys.integer("patch_size", 1, 32);
    token_patches = keys.integer("spatial_merge_size", 1, 4, 2);
    tower = record_tower(reader, patch_pixels, token_patches);
    mean = read_colours(keys, "image_mean");
    deviation = read_colours(keys, "image_std");
    place_side = keys.integer("image_size", patch_pixels, 256 * patch_pixels) / patch_pixels;
    places = reader.tensor("v.position_embd.weight", {tower.width, int64_t{place_side} * place_side});
    const int area = patch_pixels * patch_pixels * tower.rows_per_token();
    default_limits = {keys.count("image_min_pixels", kUsualLimits.least * area) / area,
                      keys.count("image_max_pixels", kUsualLimits.most * area) / area};
  });
}

}  // namespace gallop
