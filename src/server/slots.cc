// /slots, and saving, restoring and erasing one.

#include <algorithm>
#include <charconv>

#include "base/stopwatch.h"
#include "server/json_io.h"
#include "server/queries.h"
#include "server/request_fields.h"

namespace gallop::queries {
namespace {

// Leaves room for the suffix of a file that is being written.
constexpr size_t kMaxFileNameBytes = 200;

Json slot_json(int id, const SlotStatus& slot, const QueryInput& input) {
  Json json = {{"id", id},
               {"n_ctx", input.model.engine.info().context_size},
               {"speculative", slot.speculates},
               {"is_processing", slot.busy}};
  if (slot.task < 0 || slot.owner != input.http.owner) return json;
  const Json next = {{"has_next_token", slot.busy},
                     {"n_remain", slot.busy ? slot.max_tokens - slot.reply_tokens : -1},
                     {"n_decoded", slot.busy ? slot.reply_tokens : 0}};
  json["id_task"] = slot.task;
  json["n_prompt_tokens"] = slot.tokens;
  json["params"] = settings_json(slot.sampling, slot.max_tokens);
  json["next_token"] = Json::array({next});
  return json;
}

std::string query_parameter(const HttpRequest& http, const std::string& name) {
  const auto found = http.query.find(name);
  return found == http.query.end() ? "" : found->second;
}

int slot_in_path(std::string_view path, int slots) {
  const std::string_view digits = path.substr(path.rfind('/') + 1);
  int slot = -1;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), slot);
  if (error != std::errc() || end != digits.data() + digits.size() || slot < 0 || slot >= slots) {
    fail("there is no slot '{}'; they are numbered from 0 to {}", digits, slots - 1);
  }
  return slot;
}

std::filesystem::path slot_file(const std::string& name, const std::filesystem::path& folder) {
  if (folder.empty()) throw ApiError(501, "slots cannot be saved or restored; start the server with --slot-save-path");
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '/' || c == '\\'; };
  if (name.empty() || name.size() > kMaxFileNameBytes || name.starts_with('.') ||
      std::ranges::any_of(name, forbidden)) {
    fail("'filename' must have 1 to {} bytes, with no slash, control character or leading dot", kMaxFileNameBytes);
  }
  return folder / name;
}

}  // namespace

Json slots(const QueryInput& input) {
  if (!input.model.options.endpoints.slots) throw ApiError(501, "/slots is off; start the server with --slots");
  const std::vector<SlotStatus> all = input.model.engine.slots();
  const std::string must_be_free = query_parameter(input.http, "fail_on_no_slot");
  if (!must_be_free.empty() && must_be_free != "0" && std::ranges::all_of(all, &SlotStatus::busy)) {
    throw ApiError(503, "no slot available");
  }
  Json list = Json::array();
  for (int id = 0; const SlotStatus& slot : all) list.push_back(slot_json(id++, slot, input));
  return list;
}

Json slot_action(const QueryInput& input) {
  enum class Action { kSave, kRestore, kErase };
  const auto& [body, http, model, traffic] = input;
  const int slot = slot_in_path(http.path, model.options.slots);
  const auto action =
      one_of<Action>(query_parameter(http, "action"), "action",
                     {{"save", Action::kSave}, {"restore", Action::kRestore}, {"erase", Action::kErase}});
  const std::shared_ptr<void> place =
      traffic.admit({.owner = http.owner});  // It waits for the slot, as a request does.
  if (action == Action::kErase) return {{"id_slot", slot}, {"n_erased", model.engine.erase_slot(slot, http.owner)}};

  const auto name = required<std::string>(body, "filename");
  const std::filesystem::path path = slot_file(name, model.options.endpoints.slot_save_path);
  const bool saves = action == Action::kSave;
  const Stopwatch stopwatch;
  const SlotFile file =
      saves ? model.engine.save_slot(slot, http.owner, path) : model.engine.restore_slot(slot, http.owner, path);
  return {{"id_slot", slot},
          {"filename", name},
          {saves ? "n_saved" : "n_restored", file.tokens},
          {saves ? "n_written" : "n_read", file.bytes},
          {"timings", {{saves ? "save_ms" : "restore_ms", stopwatch.elapsed_ms()}}}};
}

}  // namespace gallop::queries
