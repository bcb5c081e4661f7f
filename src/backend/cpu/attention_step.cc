#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backend/cpu/step.h"
#include "kernels/attention.h"
#include "kernels/elementwise.h"

namespace gallop::cpu {
namespace {

using kernels::kPageSlots;
using kernels::kSegment;
using kernels::Softmax;

constexpr int kMaxQueries = 48;
constexpr int kUnitsPerThread = 8;

// Queries that share one trip through a cached head: the heads of its group, in some rows of a lane. They are numbered
// by row, then head.
struct Unit {
  const Lane* lane;
  int kv_head;
  int first, count;
  int slots;  // That any of them sees.
};

// The softmaxes of a unit's queries, and their sums of values.
struct Partial {
  Softmax* softmaxes;
  float* sums;
};

class AttentionStep final : public Step {
 public:
  AttentionStep(const Attention& op, const Cache* cache)
      : op_(op),
        head_size_(op.params.head_size),
        group_(op.params.heads / op.params.kv_heads),
        cache_(cache),
        format_(cache_->format()) {}

  void run(const Frame& frame) override {
    ThreadPool& pool = frame.workspace.pool;
    cache_->store(frame.pass, frame[op_.key], frame[op_.value], frame.rope, pool);
    const int segments = plan_units(frame);
    const int units = static_cast<int>(units_.size());
    if (segments > 1 && units < kUnitsPerThread * pool.size()) return share_out_segments(frame, segments);
    pool.for_each(units, [&](int index, int thread) {
      const Unit& unit = units_[index];
      float* scratch = thread_scratch(frame, thread);
      const Partial total = partial_at(scratch + work_floats(), 0);
      const Partial next = partial_at(scratch + work_floats(), 1);
      const kernels::Activations queries = read_queries(frame, unit, thread);
      clear(unit, total);
      for (int segment = 0; segment * kSegment < unit.slots; ++segment) {
        attend(unit, queries, segment, scratch, next);
        fold(unit, total, next);
      }
      finish(frame, unit, total);
    });
  }

 private:
  // Returns the most segments that a unit has.
  int plan_units(const Frame& frame) {
    units_.clear();
    int slots = 0;
    for (const Lane& lane : frame.pass.lanes) {
      const int queries = lane.rows() * group_;
      for (int kv_head = 0; kv_head < op_.params.kv_heads; ++kv_head) {
        for (int first = frame.only_logits_follow ? lane.without_logits * group_ : 0; first < queries;
             first += kMaxQueries) {
          const int count = std::min(kMaxQueries, queries - first);
          const int last_row = op_.params.drafts_see_all ? lane.rows() - 1 : (first + count - 1) / group_;
          units_.push_back({&lane, kv_head, first, count, lane.slot(last_row) + 1});
          slots = std::max(slots, units_.back().slots);
        }
      }
    }
    return divide_up(slots, kSegment);
  }

  // With few units, threads take segments. They go in waves, so that few partial results wait to be folded.
  void share_out_segments(const Frame& frame, int segments) const {
    ThreadPool& pool = frame.workspace.pool;
    const int units = static_cast<int>(units_.size());
    const int wave = std::min(segments, divide_up(4 * kUnitsPerThread * pool.size(), units));
    float* partials = frame.workspace.shared[0].reserve<float>(units * (wave + 1) * partial_floats());
    for (int first = 0; first < segments; first += wave) {
      const int count = std::min(wave, segments - first);
      pool.for_each(units * count, [&](int task, int thread) {
        const Unit& unit = units_[task / count];
        const int segment = first + task % count;
        if (segment * kSegment >= unit.slots) return;
        attend(unit, read_queries(frame, unit, thread), segment, thread_scratch(frame, thread),
               partial_at(partials, units + task));
      });
      pool.for_each(units, [&](int index) {
        const Unit& unit = units_[index];
        const Partial total = partial_at(partials, index);
        if (first == 0) clear(unit, total);
        for (int i = 0; i < count && (first + i) * kSegment < unit.slots; ++i) {
          fold(unit, total, partial_at(partials, units + index * count + i));
        }
        if (first + count == segments) finish(frame, unit, total);
      });
    }
  }

  size_t work_floats() const { return kernels::segment_scratch(kMaxQueries, head_size_); }
  size_t partial_floats() const { return size_t{kMaxQueries} * (head_size_ + 2); }

  float* thread_scratch(const Frame& frame, int thread) const {
    return frame.workspace.of_thread[thread].floats.reserve<float>(work_floats() + 2 * partial_floats());
  }

  Partial partial_at(float* partials, int index) const {
    float* start = partials + index * partial_floats();
    return {reinterpret_cast<Softmax*>(start), start + 2 * kMaxQueries};
  }

  int row_of(const Unit& unit, int query) const { return unit.lane->first_row + (unit.first + query) / group_; }
  int head_of(const Unit& unit, int query) const { return unit.kv_head * group_ + (unit.first + query) % group_; }
  std::span<float> sum_of(Partial partial, int query) const {
    return std::span(partial.sums + query * head_size_, head_size_);
  }

  // A gate, if there is one, follows it.
  const float* query_of(const Frame& frame, const Unit& unit, int query) const {
    return frame[op_.query][row_of(unit, query)] + head_of(unit, query) * head_size_ * (op_.params.gated ? 2 : 1);
  }

  float* result_of(const Frame& frame, const Unit& unit, int query) const {
    return frame[op_.out][row_of(unit, query)] + head_of(unit, query) * head_size_;
  }

  kernels::Activations read_queries(const Frame& frame, const Unit& unit, int thread) const {
    kernels::Activations queries{format_.key_kernel().format, head_size_, unit.count};
    queries.data = frame.workspace.of_thread[thread].bytes.reserve(queries.bytes());
    std::array<float, kernels::kMaxHeadSize> floats;
    const std::span head = std::span(floats).first(head_size_);
    for (int query = 0; query < unit.count; ++query) {
      if (query + 2 < unit.count) prefetch({query_of(frame, unit, query + 2), head.size()});
      prefetch({result_of(frame, unit, query), head.size()});
      frame.rope.place({query_of(frame, unit, query), head.size()}, op_.params.query_norm, row_of(unit, query),
                       head.data());
      kernels::scale(head, 1 / std::sqrt(static_cast<float>(head_size_)));
      format_.transform_key(head);
      kernels::store_activations(head, queries, query);
    }
    return queries;
  }

  kernels::Sight sight_of(const Lane& lane, int slot, int begin) const {
    const bool is_draft = slot >= lane.length();
    uint64_t lineage = is_draft ? lane.lineages[slot - lane.length()] : 0;
    const int own = is_draft ? lane.length() + std::popcount(lineage) - 1 : slot;
    if (is_draft && op_.params.drafts_see_all) lineage = lane.lineages.back();
    const int window = op_.params.window;
    const int first = window > 0 ? std::max(begin, own - window + 1) : begin;
    const int end = window > 0 ? std::min(begin + kSegment, own + window) : begin + kSegment;
    uint64_t seen = 0;
    for (int position = lane.length(); lineage != 0; lineage &= lineage - 1, ++position) {
      if (position >= first && position < end) seen |= lineage & -lineage;
    }
    return {first - begin, std::min(std::min(lane.length(), slot + 1) - begin, kSegment), seen};
  }

  void attend(const Unit& unit, const kernels::Activations& queries, int segment, float* scratch,
              Partial result) const {
    const Lane& lane = *unit.lane;
    const int begin = segment * kSegment;
    const bool reaches_drafts = lane.length() < begin + kSegment;
    const int slots = std::min(unit.slots - begin, reaches_drafts ? kernels::kMaxSegmentSlots : kSegment);
    std::array<const std::byte*, kernels::kMaxSegmentSlots / kPageSlots> pages;
    for (int slot = 0; slot < slots; slot += kPageSlots)
      pages[slot / kPageSlots] = cache_->page(lane, unit.kv_head, begin + slot);
    std::array<kernels::Sight, kMaxQueries> sights;
    for (int query = 0; query < unit.count; ++query) {
      sights[query] = sight_of(lane, lane.slot((unit.first + query) / group_), begin);
    }
    const auto is_blind = [](kernels::Sight sight) { return sight.first >= sight.prefix && sight.drafts == 0; };
    if (std::ranges::all_of(std::span(sights).first(unit.count), is_blind)) return clear(unit, result);
    kernels::attend({format_, pages, slots, queries, sights, scratch}, result.softmaxes, result.sums);
  }

  void clear(const Unit& unit, Partial total) const {
    std::fill_n(total.softmaxes, unit.count, Softmax());
    std::fill_n(total.sums, unit.count * head_size_, 0.0F);
  }

  void fold(const Unit& unit, Partial total, Partial next) const {
    for (int query = 0; query < unit.count; ++query) {
      kernels::fold(total.softmaxes[query], sum_of(total, query), next.softmaxes[query], sum_of(next, query).data());
    }
  }

  void finish(const Frame& frame, const Unit& unit, Partial total) const {
    for (int query = 0; query < unit.count; ++query) {
      const std::span sum = sum_of(total, query);
      kernels::scale(sum, 1 / total.softmaxes[query].weight);
      format_.transform_value(sum);
      if (op_.params.gated) kernels::multiply_by_sigmoid(sum, query_of(frame, unit, query) + head_size_, sum.data());
      std::ranges::copy(sum, result_of(frame, unit, query));
    }
  }

  const Attention& op_;
  int head_size_;
  int group_;
  const Cache* cache_;
  const kernels::PageFormat& format_;
  std::vector<Unit> units_;
};

class RememberStep final : public Step {
 public:
  RememberStep(const Remember& op, const Cache* cache) : op_(op), cache_(cache) {}

  void run(const Frame& frame) override {
    cache_->store(frame.pass, frame[op_.key], frame[op_.value], frame.rope, frame.workspace.pool);
  }

 private:
  const Remember& op_;
  const Cache* cache_;
};

}  // namespace

std::unique_ptr<Step> make_step(const Attention& op, const StepContext& context) {
  if (context.remembered.empty()) context.remembered.push_back(&context.layout.add_cache(op.params, context.options));
  auto step = std::make_unique<AttentionStep>(op, context.remembered.front());
  context.remembered.pop_front();
  return step;
}

std::unique_ptr<Step> make_step(const Remember& op, const StepContext& context) {
  context.remembered.push_back(&context.layout.add_cache(op.params, context.options));
  return std::make_unique<RememberStep>(op, context.remembered.back());
}

}  // namespace gallop::cpu
