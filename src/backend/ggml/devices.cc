// Finding and opening ggml's devices.
#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <string>

#include "backend/ggml/device.h"
#include "base/error.h"
#include "base/installation.h"
#include "base/log.h"
#include "base/text.h"

namespace gallop {
namespace {

void forward_log(ggml_log_level level, const char* text, void* /*user*/) {
  std::string_view line = text;
  if (line.ends_with('\n')) line.remove_suffix(1);
  const bool serious = level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR;
  log::write(serious ? log::Level::kWarning : log::Level::kDebug, line);
  // Metal says so in no other way until the next graph, and this one's logits would be sampled.
  if (level == GGML_LOG_LEVEL_ERROR && line.contains("command buffer")) GGML_ABORT("%s", text);
}

struct FailureHandler {
  std::mutex mutex;
  std::function<void(std::string_view)> last_words;
};

FailureHandler& failure_handler() {
  static FailureHandler handler;
  return handler;
}

// A second thread that fails waits at the lock for the end.
void end_process(const char* detail) {
  const std::lock_guard lock(failure_handler().mutex);
  const std::string_view text = detail;
  const std::string message = text.contains("RPC server")
                                  ? "the connection to an RPC worker was lost"
                                  : std::format("a device failed: {}", text.substr(text.find(": ") + 2));
  log::error("{}; the server stops", message);
  log::debug("{}", text);
  if (failure_handler().last_words) failure_handler().last_words(message);
  std::_Exit(EXIT_FAILURE);
}

void load_backends() {
  static std::once_flag loaded;
  std::call_once(loaded, [] {
    ggml_log_set(forward_log, nullptr);
    ggml_set_abort_callback(end_process);
    // Given no folder, ggml would also run libraries that it finds in the working directory.
    ggml_backend_load_all_from_path(library_folder(ggml_version()).string().c_str());
  });
}

template <class Function>
Function find_function(ggml_backend_reg_t backend, const char* name) {
  return backend == nullptr ? nullptr : reinterpret_cast<Function>(ggml_backend_reg_get_proc_address(backend, name));
}

DeviceInfo describe_device(ggml_backend_dev_t device) {
  using enum DeviceInfo::Kind;
  ggml_backend_dev_props props{};
  ggml_backend_dev_get_props(device, &props);
  const std::string_view backend = ggml_backend_reg_name(ggml_backend_dev_backend_reg(device));
  const std::string model = lower_case(props.description);
  const bool is_software = model.contains("llvmpipe") || model.contains("lavapipe") || model.contains("swiftshader") ||
                           model.contains("basic render");
  DeviceInfo info{props.name, props.description,  props.device_id != nullptr ? props.device_id : "",
                  kOther,     props.memory_total, props.memory_free};
  if (!is_software && props.type == GGML_BACKEND_DEVICE_TYPE_GPU) info.kind = backend == "RPC" ? kWorker : kGpu;
  if (!is_software && props.type == GGML_BACKEND_DEVICE_TYPE_IGPU) info.kind = kIntegratedGpu;
  info.shares_host_memory = (info.kind != kGpu && info.kind != kWorker) || model.starts_with("apple");
  return info;
}

}  // namespace

void connect_workers(std::span<const std::string> endpoints) {
  for (const std::string& endpoint : endpoints) {
    load_backends();
    const auto add_server = find_function<ggml_backend_reg_t (*)(const char*)>(ggml_backend_reg_by_name("RPC"),
                                                                               "ggml_backend_rpc_add_server");
    if (add_server == nullptr) fail("--rpc needs a ggml with the RPC backend, and {} has none", ggml_version());
    ggml_backend_reg_t worker = add_server(endpoint.c_str());
    if (worker == nullptr) fail("no RPC worker of this version of ggml answers at {}", endpoint);
    if (ggml_backend_reg_by_name(ggml_backend_reg_name(worker)) == nullptr) ggml_backend_register(worker);
  }
}

std::vector<DeviceInfo> list_devices() {
  load_backends();
  std::vector<DeviceInfo> devices;
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    // An accelerator, such as BLAS, has nothing but products.
    if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL) devices.push_back(describe_device(device));
  }
  return devices;
}

DeviceInfo device_among(std::span<const DeviceInfo> devices, std::string_view name) {
  const auto found =
      std::ranges::find(devices, lower_case(name), [](const auto& each) { return lower_case(each.name); });
  if (found != devices.end()) return *found;
  fail("ggml has no device \"{}\"; it has {}", name, join(devices | std::views::transform(&DeviceInfo::name), ", "));
}

DevicePtr open_device(std::string_view name, int threads) {
  ggml_backend_dev_t device = ggml_backend_dev_by_name(device_among(list_devices(), name).name.c_str());
  ggml_backend_ptr backend(ggml_backend_dev_init(device, nullptr));
  if (!backend) fail("ggml could not start the device {}", name);
  // Only devices that compute on the host have threads to set.
  const auto set_threads =
      find_function<ggml_backend_set_n_threads_t>(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads");
  if (set_threads != nullptr) set_threads(backend.get(), threads);
  return std::make_shared<ggml::Device>(std::move(backend));
}

void on_device_failure(std::function<void(std::string_view)> last_words) {
  const std::lock_guard lock(failure_handler().mutex);
  failure_handler().last_words = std::move(last_words);
}

}  // namespace gallop
