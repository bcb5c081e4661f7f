#include "apps/device_flags.h"

#include <ranges>

namespace gallop {
namespace {

constexpr const char* kExpertTensors = R"(\.ffn_\w+_exps\.)";
constexpr const char* kDenseTensors = R"(\.ffn_(gate|up|down)\.)";

std::vector<std::string> parse_devices(FlagValue list) {
  return list == "none" ? std::vector<std::string>() : split(list, ',');
}

std::optional<int> parse_layers(FlagValue value) {
  if (value == "auto" || value == "-1") return std::nullopt;
  const int count = value == "all" ? -2 : parse_number(value, -2, kAllLayers);
  return count < 0 ? kAllLayers : count;
}

TensorRule parse_rule(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals + 1 == text.size()) fail("'{}' is not PATTERN=DEVICE", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::string parse_endpoint(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == 0 || colon == text.npos) fail("'{}' is not HOST:PORT", text);
  parse_number(text.substr(colon + 1), 1, 65535);
  return text;
}

}  // namespace

Flags device_flags(DeviceOptions& o) {
  const auto keep_on_cpu = [&o](const char* pattern) {
    return [&o, pattern](FlagValue v) { o.rules.push_back({pattern, "CPU", parse_number(v, 0, kAllLayers)}); };
  };
  return {
      {"-dev --device", "NAME,...", "LLAMA_ARG_DEVICE",
       "The devices to run on, or none for Gallop's own CPU kernels alone (every GPU and worker)",
       [&](FlagValue v) { o.names = parse_devices(v); }},
      {"--rpc", "HOST:PORT,...", "LLAMA_ARG_RPC",
       "Use the devices of these RPC workers too. Anyone who can reach one controls it",
       [&](FlagValue v) { o.workers.append_range(split(v, ',') | std::views::transform(parse_endpoint)); }},
      {"-ngl --gpu-layers --n-gpu-layers", "N", "LLAMA_ARG_N_GPU_LAYERS",
       "How many of the last layers go on the devices, counting the head: a number, all, or auto for what fits (auto)",
       [&](FlagValue v) { o.layers = parse_layers(v); }},
      {"-sm --split-mode", "MODE", "LLAMA_ARG_SPLIT_MODE",
       "layer shares the layers out, and none uses only --main-gpu. With several devices, row and tensor are refused "
       "(layer)",
       [&](FlagValue v) { o.split_mode = one_of(v, "none, layer, row, tensor"); }},
      {"-ts --tensor-split", "X,...", "LLAMA_ARG_TENSOR_SPLIT",
       "Each device's share of the layers (they are filled alike)",
       [&](FlagValue v) { o.shares = parse_numbers(v, 0.0, 1e15); }},
      {"-mg --main-gpu", "N", "LLAMA_ARG_MAIN_GPU", "The device for --split-mode none (0)", store(o.main_device, -1)},
      {"-ot --override-tensor", "PATTERN=DEVICE,...", "LLAMA_ARG_OVERRIDE_TENSOR",
       "Put the tensors whose names match a regular expression, and those used in the same step, on a device or the "
       "CPU; adds up",
       [&](FlagValue v) { o.rules.append_range(split(v, ',') | std::views::transform(parse_rule)); }},
      {"-cmoe --cpu-moe", "", "LLAMA_ARG_CPU_MOE", "Keep the experts on the CPU",
       [&](FlagValue v) {
         if (parse_switch(v)) o.rules.push_back({kExpertTensors, "CPU"});
       }},
      {"-ncmoe --n-cpu-moe", "N", "LLAMA_ARG_N_CPU_MOE", "The same for the first N layers",
       keep_on_cpu(kExpertTensors)},
      {"-ncffn --n-cpu-ffn", "N", "LLAMA_ARG_N_CPU_FFN",
       "Keep the dense feed-forward blocks of the first N layers on the CPU", keep_on_cpu(kDenseTensors)},
      {"-kvo --kv-offload !-nkvo !--no-kv-offload", "", "LLAMA_ARG_KV_OFFLOAD",
       "Keep the cache and the recurrent state on the devices (on)", store(o.offloads_cache)},
      {"-devd --spec-draft-device --device-draft", "NAME", "",
       "The drafters' device, or none; of a list, the first counts (the model's last device)",
       [&](FlagValue v) { o.draft_device = parse_devices(v).empty() ? "" : parse_devices(v).front(); }},
      {"-ngld --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft", "N", "LLAMA_ARG_N_GPU_LAYERS_DRAFT",
       "0 keeps the drafters on the CPU; with any other value they are wholly on their device (auto)",
       [&](FlagValue v) { o.offloads_drafters = parse_layers(v) != 0; }},
  };
}

}  // namespace gallop
