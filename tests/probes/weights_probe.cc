// weights_probe fetch REPO [FILE], weights_probe offline REPO and weights_probe local PATH print the GGUF to load.
// weights_probe dequantize GGUF TENSOR writes the tensor's values as raw floats.
#include <iostream>
#include <string>
#include <vector>

#include "weights/gguf.h"
#include "weights/hub.h"
#include "weights/locate.h"

int main(int argc, char** argv) try {
  using namespace gallop;
  const std::string command = argv[1];
  if (command == "dequantize") {
    const Gguf model(argv[2]);
    const Tensor& tensor = *model.find_tensor(argv[3]);
    std::vector<float> values(tensor.weights());
    dequantize(tensor.type, tensor.data, values);
    std::cout << as_text(std::as_bytes(std::span(values)));
  } else if (command == "local") {
    std::cout << local_model(argv[2]).string();
  } else {
    std::cout << fetch_model({.repo = argv[2], .file = argc > 3 ? argv[3] : "", .offline = command == "offline"})
                     .model.string();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
