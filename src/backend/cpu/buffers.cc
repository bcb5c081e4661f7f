#include "backend/cpu/buffers.h"

#include <algorithm>
#include <ranges>

#include "backend/runtime.h"

namespace gallop::cpu {

Buffers::Buffers(const Program& program) : lives_(program.values), rows_(program.values) {
  for (int index = 0; index < std::ssize(program.ops); ++index) {
    const auto [read, written] = operands_of(program.ops[index]);
    for (const Value value : written) lives_[value.id] = {value.width, index, index};
    for (const Value value : read) lives_[value.id].last_read = index;
  }
  lives_[program.logits.id].last_read = static_cast<int>(program.ops.size());
  std::vector<int> owners;  // Of each piece of memory.
  for (int id = 0; id < program.values; ++id) {
    const Life& life = lives_[id];
    const bool is_result = id == program.logits.id || (program.features && id == program.features->id);
    const auto heir = std::ranges::find_if(
        owners, [&](int owner) { return lives_[owner].last_read < life.written && lives_[owner].width == life.width; });
    if (heir != owners.end() && !is_result) {
      rows_[id] = rows_[std::exchange(*heir, id)];
      continue;
    }
    const size_t stride = is_result ? life.width : Rows::stride_for(life.width);
    rows_[id] = {memory_.emplace_back(kMaxPassRows * stride * sizeof(float)).data<float>(), stride};
    if (!is_result) owners.push_back(id);
  }
}

void Buffers::compact(int next_op, std::span<const int> kept) const {
  for (const auto [life, rows] : std::views::zip(lives_, rows_)) {
    if (life.written >= next_op || life.last_read < next_op) continue;
    for (int to = 0; to < std::ssize(kept); ++to) {
      if (kept[to] != to) std::copy_n(rows[kept[to]], life.width, rows[to]);
    }
  }
}

}  // namespace gallop::cpu
