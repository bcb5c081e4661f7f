// fuzz_test TARGET: runs a target on seeded random changes to its seeds, with no guidance by coverage.
#include <iostream>
#include <random>

#include "../targets.h"

namespace gallop::fuzz {
namespace {

constexpr int kTrials = 3000;

std::string mutate(std::string input, const std::string& donor, std::minstd_rand& random) {
  for (auto changes = 1 + random() % 3; changes > 0 && !input.empty(); --changes) {
    const size_t place = random() % input.size();
    const size_t size = random() % 16;
    if (random() % 2 == 0) {
      input[place] = static_cast<char>(random() % 2 == 0 ? random() : -(random() % 2));
    } else {
      input.replace(place, random() % 2 * size, donor, random() % donor.size(), size);
    }
  }
  return random() % 10 == 0 ? input.substr(0, random() % donor.size()) : input;
}

void run_briefly(const Target& target) {
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) target.run(seed);
  std::minstd_rand random(1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::string& donor = seeds[random() % seeds.size()];
    try_input(target, mutate(seeds[trial % seeds.size()], donor, random));
  }
}

}  // namespace
}  // namespace gallop::fuzz

int main(int argc, char** argv) try {
  gallop::fuzz::run_briefly(gallop::fuzz::find_target(argc > 1 ? argv[1] : ""));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
