#include "backend/ggml/versions.h"

#include <ggml-cpp.h>

#include <mutex>
#include <utility>

namespace gallop::ggml {
namespace {

// These are templates so that the branch for the other version need not compile.
template <class Context>
ggml_tensor* call_delta_net(Context* context, const DeltaNetOperands& operands) {
  const auto [q, k, v, g, beta, matrices] = operands;
  if constexpr (requires { ggml_gated_delta_net(context, q, k, v, g, beta, matrices, 1); }) {
    ggml_tensor* state = ggml_reshape_4d(context, matrices, v->ne[0], v->ne[0], v->ne[1], v->ne[3]);
    return ggml_gated_delta_net(context, q, k, v, g, beta, state, /*snapshots=*/1);
  } else {
    ggml_tensor* state = ggml_reshape_3d(context, matrices, matrices->ne[0], /*snapshots=*/1, v->ne[3]);
    return ggml_gated_delta_net(context, q, k, v, g, beta, state);
  }
}

template <class Node>
void set_precision(Node* attention) {
  if constexpr (requires { ggml_prec_set_acc(attention, GGML_PREC_F32); }) {
    ggml_prec_set_acc(attention, GGML_PREC_F32);
  } else {
    ggml_flash_attn_ext_set_prec(attention, GGML_PREC_F32);
  }
}

}  // namespace

bool has_type(TensorType type) { return std::cmp_less(std::to_underlying(type), int{GGML_TYPE_COUNT}); }

bool trusts_top_k(std::string_view device) {
  return !device.starts_with("CUDA") || !std::string_view(ggml_version()).starts_with("0.");
}

ggml_tensor* gated_delta_net(ggml_context* context, const DeltaNetOperands& operands) {
  return call_delta_net(context, operands);
}

void accumulate_in_f32(ggml_tensor* attention) { set_precision(attention); }

// Only ggml's scheduler hands out identities, and it gives one to each graph that it splits, even an empty one.
void copy_with_identity(ggml_cgraph* from, ggml_cgraph* to) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  static ggml_backend_t host = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
  static ggml_backend_sched_t scheduler = ggml_backend_sched_new(&host, nullptr, 1, 1, false, false);
  ggml_backend_sched_reset(scheduler);
  ggml_graph_clear(to);
  ggml_backend_sched_split_graph(scheduler, to);
  ggml_graph_cpy(from, to);
}

}  // namespace gallop::ggml
