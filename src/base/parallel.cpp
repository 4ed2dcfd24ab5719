#include "base/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/parallel_pipeline.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <exception>

#include "base/c_locale.h"
#include "base/progress.h"

namespace layerscope {

void with_threads(int threads, const std::function<void()>& work) {
  if (threads <= 0) {
    work();
    return;
  }
  tbb::task_arena(std::min(threads, tbb::info::default_concurrency())).execute(work);
}

int thread_count() { return tbb::this_task_arena::max_concurrency(); }

void parallel_for(size_t count, const std::function<void(size_t)>& body) {
  const auto work = [&](size_t index) {
    const CLocaleScope locale;
    body(index);
  };
  // Isolation keeps a waiting thread from picking up an outer item, whose tensors would add to the peak memory.
  tbb::this_task_arena::isolate([&] {
    tbb::task_group_context context(tbb::task_group_context::isolated);
    tbb::parallel_for(size_t{0}, count, work, context);
  });
}

void ordered_pipeline(size_t count, size_t in_flight, const std::function<std::function<void()>(size_t)>& produce) {
  using Consumer = std::function<void()>;
  size_t next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr first_failure;
  const auto issue = [&](tbb::flow_control& control) {
    if (next == count || failed) control.stop();
    return next++;
  };
  const auto work = [&](size_t index) -> Consumer {
    const CLocaleScope locale;
    try {
      throw_if_cancelled();
      return produce(index);
    } catch (...) {
      failed = true;
      return [failure = std::current_exception()] { std::rethrow_exception(failure); };
    }
  };
  const auto consume = [&](const Consumer& consumer) {
    if (first_failure) return;
    const CLocaleScope locale;
    try {
      consumer();
    } catch (...) {
      failed = true;
      first_failure = std::current_exception();
    }
  };
  tbb::parallel_pipeline(std::max<size_t>(in_flight, 1),
                         tbb::make_filter<void, size_t>(tbb::filter_mode::serial_in_order, issue) &
                             tbb::make_filter<size_t, Consumer>(tbb::filter_mode::parallel, work) &
                             tbb::make_filter<Consumer, void>(tbb::filter_mode::serial_in_order, consume));
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace layerscope
