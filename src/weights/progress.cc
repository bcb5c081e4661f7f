#include "weights/progress.h"

#include <algorithm>
#include <cstdio>
#include <format>
#include <utility>

#include "base/log.h"
#include "base/terminal.h"
#include "base/text.h"

namespace gallop {
namespace {

using namespace std::chrono_literals;

constexpr int kBarWidth = 24;
constexpr const char* kClearLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string label, uint64_t total_bytes, uint64_t done_bytes)
    : label_(std::move(label)), total_(total_bytes), done_at_start_(done_bytes), on_terminal_(is_terminal(stderr)) {
  log::info("{} ({})", label_, format_bytes(total_));
}

Progress::Progress(std::string label, Steps steps)
    : label_(std::move(label)), total_(steps.total), in_bytes_(false), on_terminal_(is_terminal(stderr)) {
  log::info("{}", label_);
}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kClearLine, stderr);
}

void Progress::update(uint64_t done) {
  const auto now = Clock::now();
  if (now - shown_ < (on_terminal_ ? 100ms : 10s)) return;
  shown_ = now;
  done_at_start_ = std::min(done_at_start_, done);

  const double fraction = static_cast<double>(done) / std::max<uint64_t>(total_, 1);
  const double rate = (done - done_at_start_) / std::chrono::duration<double>(now - started_).count();
  const std::chrono::seconds left(static_cast<int64_t>((total_ - done) / std::max(rate, in_bytes_ ? 1 : 1e-2)));
  const std::string speed = in_bytes_ ? std::format(" {}/s,", format_bytes(rate)) : "";
  const std::string status = std::format("{:3.0f}%,{} {:%T} left", 100 * fraction, speed, left);
  if (on_terminal_) {
    const std::string bar(static_cast<size_t>(fraction * kBarWidth), '=');
    std::fputs(std::format("{}[{:<{}}] {}\r", kClearLine, bar, kBarWidth, status).c_str(), stderr);
  } else {
    log::info("{}: {}", label_, status);
  }
}

}  // namespace gallop
