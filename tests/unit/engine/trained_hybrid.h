#pragma once

#include "backend/cpu/cpu_runtime.h"
#include "base/log.h"
#include "engine/sources.h"

namespace gallop {

inline constexpr const char* kHybridFile = GALLOP_ROOT "/tests/fixtures/hybrid.gguf";
inline constexpr const char* kHybridDflashFile = GALLOP_ROOT "/tests/fixtures/hybrid-dflash.gguf";

// The tiny trained hybrid, with one sequence. In its language, a letter is a token and follows from the six before it.
class TrainedHybrid {
 protected:
  static constexpr int kContext = 1024;

  explicit TrainedHybrid(EngineOptions options) : options_(std::move(options)), pool_(options_.threads) {
    log::set_level(log::Level::kError);
  }

  std::vector<Source> load_sources() { return loader_.load({1, kContext, tokenizer_.size(), pool_}); }
  std::unique_ptr<Job> make_job(Request request, const Speculator& speculator) const {
    return std::make_unique<Job>(std::move(request), tokenizer_, Job::Limits{kContext, 8},
                                 std::vector<SourceStats>(speculator.sources().size()));
  }

  EngineOptions options_;
  Gguf file_{kHybridFile};
  Tokenizer tokenizer_{file_};
  Program program_ = load_model(file_).program;
  SourceLoader loader_{options_, file_, program_, tokenizer_};
  ThreadPool pool_;
  std::unique_ptr<Runtime> runtime_ = make_cpu_runtime(program_, {1, kContext}, pool_);
};

}  // namespace gallop
