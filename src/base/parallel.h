#pragma once

#include <cstddef>
#include <functional>

namespace layerscope {

// Runs `work` with at most `threads` threads for the loops below; 0 means every core.
void with_threads(int threads, const std::function<void()>& work);
int thread_count();

// Calls `body` for 0..count-1 in any order. May be nested; rethrows the first exception.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

// Calls `produce` for 0..count-1 in parallel, and each function that it returns one at a time in index order, so that
// sums do not depend on the thread count. At most `in_flight` items exist at once. An item's exception is thrown in
// its turn, after all earlier items were consumed.
void ordered_pipeline(size_t count, size_t in_flight, const std::function<std::function<void()>(size_t)>& produce);

}  // namespace layerscope
