#include "base/log.h"

#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace gallop::log {
namespace {

struct Output {
  Output() {
    logger.flush_on(spdlog::level::debug);
    rebuild();
  }

  void rebuild() {
    using enum spdlog::color_mode;
    logger.sinks().clear();
    if (style.json) {
      logger.sinks().push_back(std::make_shared<spdlog::sinks::stdout_sink_mt>());
    } else {
      const spdlog::color_mode mode = !style.colors ? automatic : *style.colors ? always : never;
      logger.sinks().push_back(std::make_shared<spdlog::sinks::stderr_color_sink_mt>(mode));
    }
    if (file) logger.sinks().push_back(file);
    logger.set_pattern(style.json
                           ? R"({"type":"log","time":%E%f,"level":"%l","msg":%v})"
                           : std::format("{}{}%v", style.time ? "%H:%M:%S.%e " : "", style.level ? "%^%L%$ " : ""));
  }

  Style style;
  spdlog::sink_ptr file;
  spdlog::logger logger{"gallop"};
};

Output& output() {
  static Output instance;
  return instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(std::to_underlying(level));
}

std::string as_json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void set_level(Level lowest) { output().logger.set_level(to_spdlog(lowest)); }

void set_style(const Style& style) {
  output().style = style;
  output().rebuild();
}

void copy_to(const std::string& path) try {
  output().file = std::make_shared<spdlog::sinks::basic_file_sink_mt>(path);
  output().rebuild();
} catch (const spdlog::spdlog_ex& error) {
  fail("{}", error.what());
}

void write(Level level, std::string_view message) {
  Output& out = output();
  if (!out.logger.should_log(to_spdlog(level))) return;
  const std::string line = escape_controls(message);
  out.logger.log(to_spdlog(level), "{}", out.style.json ? as_json_string(line) : line);
}

}  // namespace gallop::log
