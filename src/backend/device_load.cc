#include "backend/device_load.h"

#include <algorithm>

#include "backend/footprint.h"
#include "backend/ggml/encoding.h"
#include "backend/ggml/sequences.h"

namespace gallop {
namespace {

constexpr size_t kPassBytes = sizeof(float) * kMaxPassRows;  // For each float of a row.
// How many times over an op's operands are alive at once, with what waits for later ops.
constexpr size_t kCopies = 4;
constexpr size_t kSpareCells = kMaxDrafts + 2 * kMaxPassRows;
constexpr size_t kInputBytes = 1 << 20;

size_t bytes_on_device(const Matrix& matrix) {
  const ggml::Encoding encoding = ggml::choose_encoding(matrix.tensor);
  return encoding.planes * byte_size(encoding.type, matrix.tensor.weights());
}

void add_attention(DeviceLoad& load, const AttentionParams& params, const RuntimeOptions& options) {
  // Beside the mask, CUDA reads a quantised cache through a copy in F16.
  const bool is_quantised = type_info(options.key_type).block_weights * type_info(options.value_type).block_weights > 1;
  load.work_token = size_t{2} * kMaxPassRows + sizeof(float) * (ggml::kMaskRows * (params.window > 0 ? 2 : 1) + 2) +
                    (is_quantised ? size_t{4} * params.kv_heads * params.head_size : 0);
  load.state += load.token * kSpareCells * options.sequences;
  load.work += load.work_token * kSpareCells * options.sequences;
}

}  // namespace

DeviceLoad& DeviceLoad::operator+=(const DeviceLoad& other) {
  weights += other.weights;
  state += other.state;
  token += other.token;
  work = std::max(work, other.work);
  work_token = std::max(work_token, other.work_token);
  return *this;
}

void DeviceLoad::add_beside(const DeviceLoad& other) {
  *this += {other.weights, other.state + other.work, other.token + other.work_token};
}

DeviceLoad device_load(const Program& program, const Op& op, const RuntimeOptions& options) {
  if (std::holds_alternative<Embed>(op)) return {};
  const Footprint own = footprint_of(op, options.key_type, options.value_type);
  DeviceLoad load{.state = own.state * options.sequences, .token = own.token, .work = kInputBytes};
  for (const Matrix* matrix : matrices_of(op)) load.weights += bytes_on_device(*matrix);

  const auto [read, written] = operands_of(op);
  for (const Value value : read) load.work += kCopies * kPassBytes * value.width;
  for (const Value value : written) {
    // Choosing the best logits can take as much again.
    const size_t outputs = std::min(kMaxPassRows, options.sequences * (kMaxDrafts + 1));
    load.work += (value.id == program.logits.id ? 2 * sizeof(float) * outputs : kCopies * kPassBytes) * value.width;
    const bool has_port = std::holds_alternative<Receive>(op) || (program.features && value.id == program.features->id);
    if (has_port) load.state += 2 * kPassBytes * value.width;
  }
  if (const auto* attention = std::get_if<Attention>(&op)) {
    add_attention(load, attention->params, options);
  } else if (const auto* net = std::get_if<DeltaNet>(&op)) {
    const size_t row = sizeof(float) * (net->mixed.width + size_t{2} * net->params.value_heads);
    load.state += row * (options.longest_chain + 1) * options.sequences;
    load.work += kCopies * own.state * options.sequences;
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    load.work += kPassBytes * experts->weights.used * 3 * (experts->weights.down.inputs() + experts->out.width);
  }
  return load;
}

DeviceLoad device_load(const Program& program, const RuntimeOptions& options) {
  DeviceLoad total;
  for (const Op& op : program.ops) total += device_load(program, op, options);
  return total;
}

}  // namespace gallop
