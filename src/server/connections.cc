#include "server/connections.h"

#include <system_error>

#include "base/log.h"
#include "server/http.h"

namespace gallop {
namespace {

// Connections past the limit get threads too, to hear a refusal or a health check's answer. All together stay below
// the usual limit of 1,024 open files.
constexpr int kSpareConnections = 256;
// For a spare connection to send its request, however many others press in.
constexpr std::chrono::milliseconds kSpareGrace{500};

}  // namespace

bool Connections::has_room() const {
  return std::ssize(regular_) < kMaxConnections || std::ssize(spare_) < kSpareConnections;
}

void Connections::make_room(std::unique_lock<std::mutex>& lock) {
  while (!has_room()) {
    const auto deadline = spare_.front().since + kSpareGrace;
    if (std::chrono::steady_clock::now() < deadline) {
      ended_.wait_until(lock, deadline);
    } else {
      spare_.front().connection->cut();
      ended_.wait(lock);
    }
  }
}

void Connections::start(std::unique_ptr<Connection> connection) try {
  std::unique_lock lock(mutex_);
  make_room(lock);
  finished_.clear();
  std::list<Open>& place = std::ssize(regular_) < kMaxConnections ? regular_ : spare_;
  std::list<Open> added;
  Open& open = added.emplace_back(std::move(connection));
  open.thread = std::jthread([this, &place, self = added.begin()] {
    self->connection->serve(/*spare=*/&place == &spare_);
    const std::scoped_lock ending(mutex_);
    self->connection.reset();  // Under the lock, so that no socket is cut once its number is another's.
    finished_.splice(finished_.end(), place, self);
    ended_.notify_all();
  });
  place.splice(place.end(), added);
} catch (const std::system_error& error) {
  log::warning("a connection got no thread: {}", error.what());
}

bool Connections::await_none(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, patience, [this] { return regular_.empty() && spare_.empty(); });
}

}  // namespace gallop
