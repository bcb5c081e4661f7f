#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

namespace gallop {

// Destroying it closes it.
class Connection {
 public:
  virtual ~Connection() = default;
  // A `spare` one came after kMaxConnections others, and gets one answer.
  virtual void serve(bool spare) = 0;
  // Makes `serve`, on another thread, stop waiting for the client.
  virtual void cut() = 0;
};

// Gives each connection a thread. cpp-httplib's pool grows only when it counts no idle thread, and a thread that is
// being woken still counts, so of two connections that arrive together one can wait for the other's whole reply.
class Connections {
 public:
  // If even the spare places are taken, it waits a moment for one, and then cuts the oldest.
  void start(std::unique_ptr<Connection> connection);
  bool await_none(std::chrono::milliseconds patience);

 private:
  struct Open {
    std::unique_ptr<Connection> connection;
    std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();
    std::jthread thread;
  };

  bool has_room() const;
  void make_room(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Open> regular_;
  std::list<Open> spare_;  // Oldest first.
  std::list<Open> finished_;
};

}  // namespace gallop
