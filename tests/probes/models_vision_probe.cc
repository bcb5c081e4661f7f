// models_vision_probe picture FILE [WIDTH HEIGHT]      Writes the picture as PPM.
// models_vision_probe grid PROJECTOR < WIDTH HEIGHT LEAST MOST ...
// models_vision_probe encode PROJECTOR none|DEVICE THREADS FILE      Writes the embeddings as 32-bit floats.
#include <iostream>

#include "base/mapped_file.h"
#include "models/vision/vision_model.h"
#include "weights/byte_reader.h"

namespace gallop {
namespace {

using Args = std::vector<std::string>;

void write_picture(const Args& args) {
  const MappedFile file(args.at(1));
  const Extent measured = measure_picture(as_text(file.bytes()));
  Picture picture = decode_picture(as_text(file.bytes()));
  if (picture.extent != measured) throw std::logic_error("the header gave another size");
  if (args.size() > 2) picture = resize(picture, {std::stoi(args.at(2)), std::stoi(args.at(3))});
  std::cout << std::format("P6 {} {} 255\n", picture.extent.width, picture.extent.height)
            << as_text(std::as_bytes(std::span(picture.rgb)));
}

void write_grids(const VisionModel& model) {
  TokenLimits limits;
  for (Extent picture; std::cin >> picture.width >> picture.height >> limits.least >> limits.most;) {
    const Extent grid = model.grid_for(picture, limits);
    std::cout << grid.width << ' ' << grid.height << '\n';
  }
}

void write_embeddings(const VisionModel& model, const Args& args) {
  ThreadPool pool(std::stoi(args.at(3)));
  const Picture picture = decode_picture(as_text(MappedFile(args.at(4)).bytes()));
  const auto tower =
      vision::make_tower_runtime(model.tower, args[2] == "none" ? nullptr : open_device(args[2], pool.size()), pool);
  const auto encoding = tower->start(model.cut(picture, model.grid_for(picture.extent, model.default_limits)));
  while (!encoding->advance()) continue;
  const std::vector<float> rows = encoding->take_result();
  std::cout << as_text(std::as_bytes(std::span(rows)));
}

void run(const Args& args) {
  if (args.at(0) == "picture") return write_picture(args);
  const Gguf file(args.at(1));
  const VisionModel model(file);
  args[0] == "grid" ? write_grids(model) : write_embeddings(model, args);
}

}  // namespace
}  // namespace gallop

int main(int argc, char** argv) try { gallop::run({argv + 1, argv + argc}); } catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
