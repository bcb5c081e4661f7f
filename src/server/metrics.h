#pragma once

#include <map>
#include <mutex>
#include <string>

#include "engine/request.h"

namespace gallop {

// Totals over the requests that have ended. Any thread may call any method.
class Metrics {
 public:
  void add(const Stats& stats);
  // In Prometheus's text format.
  std::string text(const Activity& activity) const;

 private:
  struct Drafts {
    double drafted = 0, accepted = 0;
  };

  mutable std::mutex mutex_;
  double prompt_tokens_ = 0, cached_tokens_ = 0, prompt_seconds_ = 0;
  double reply_tokens_ = 0, reply_seconds_ = 0;
  double steps_ = 0, stepped_tokens_ = 0, plain_seconds_ = 0;  // A reply's first token comes with its prompt.
  double longest_context_ = 0;
  std::map<std::string, Drafts> by_source_;
  std::map<int, Drafts> by_position_;
};

}  // namespace gallop
