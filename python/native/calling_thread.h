#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>

#include "base/error.h"
#include "base/progress.h"

namespace layerscope::bridge {

// Runs work on another thread without the GIL, while the thread that Python called from serves its callbacks and
// watches for signals. So Ctrl-C is seen at once, and the user's generators and runtimes stay on their own thread.
class CallingThread {
 public:
  // An exception from Python stops the work, and is raised again once the work has unwound.
  std::string serve(const std::function<std::string()>& work) {
    std::future<std::string> result = std::async(std::launch::async, [&] {
      const std::shared_ptr<void> on_exit(nullptr, [&](void*) { post(nullptr); });
      return work();
    });
    while (std::function<void()> task = next_task()) {
      task();
      if (PyErr_CheckSignals() != 0) abandon(std::make_exception_ptr(nanobind::python_error()));
    }
    if (has_cancelled_) clear_cancel();
    if (failure_) std::rethrow_exception(failure_);
    return result.get();
  }

  // From the work: runs `callback` with the GIL, and waits for it.
  void call(const std::function<void()>& callback) {
    const auto succeeded = std::make_shared<std::promise<bool>>();
    std::future<bool> outcome = succeeded->get_future();
    post([&, succeeded] { succeeded->set_value(attempt(callback)); });
    if (!outcome.get()) throw Error(ErrorKind::cancelled, "cancelled");
  }

  // Likewise, without waiting.
  void notify(std::function<void()> callback) {
    post([this, callback = std::move(callback)] {
      if (!attempt(callback)) abandon(failure_);
    });
  }

 private:
  // An empty task marks the end of the work.
  void post(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    posted_.notify_one();
  }

  std::function<void()> next_task() {
    constexpr std::chrono::milliseconds signal_interval(50);
    const nanobind::gil_scoped_release release;
    std::unique_lock lock(mutex_);
    if (!posted_.wait_for(lock, signal_interval, [&] { return !tasks_.empty(); })) return [] {};
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  bool attempt(const std::function<void()>& callback) {
    try {
      if (!failure_) callback();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  // For work that is not waiting for an answer. The request reaches all work in the process.
  void abandon(std::exception_ptr reason) {
    if (!failure_) failure_ = std::move(reason);
    request_cancel();
    has_cancelled_ = true;
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::function<void()>> tasks_;
  std::exception_ptr failure_;  // These two are the calling thread's alone.
  bool has_cancelled_ = false;
};

}  // namespace layerscope::bridge
