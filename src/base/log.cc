#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

#include "base/text.h"

namespace gallop::log {
namespace {

spdlog::logger& logger() {
  static const std::shared_ptr<spdlog::logger> instance = [] {
    auto created = spdlog::stderr_color_mt("gallop");
    created->set_pattern("%H:%M:%S.%e %^%L%$ %v");
    return created;
  }();
  return *instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(std::to_underlying(level));
}

}  // namespace

void set_level(Level lowest) { logger().set_level(to_spdlog(lowest)); }

void write(Level level, std::string_view message) { logger().log(to_spdlog(level), "{}", escape_controls(message)); }

}  // namespace gallop::log
