#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace gallop {

// Shows a long job on standard error: as a bar on a terminal, and elsewhere as a log line now and then.
class Progress {
 public:
  Progress(std::string label, uint64_t total_bytes, uint64_t done_bytes = 0);
  // For a job that is not measured in bytes. `update` then counts its steps.
  struct Steps {
    uint64_t total;
  };
  Progress(std::string label, Steps steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  uint64_t total_;
  uint64_t done_at_start_ = 0;
  bool in_bytes_ = true;
  bool on_terminal_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace gallop
