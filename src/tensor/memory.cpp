#include "tensor/memory.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <new>

#include "base/parallel.h"

namespace layerscope {
namespace {

// A block's size is kept in the line before it. The line after it is for the runtime's kernels, which read ahead.
constexpr size_t line_bytes = 64;
constexpr size_t least_pooled_bytes = size_t{128} << 10;
constexpr size_t huge_page_bytes = size_t{2} << 20;
// Room for blocks of other sizes, as the layers of one run differ.
constexpr size_t pool_slack_bytes = size_t{32} << 20;

class BlockPool {
 public:
  // `size` becomes that of the block.
  void* take(size_t& size) {
    const size_t step = std::bit_floor(size) / 32;
    size = (size + step - 1) / step * step;
    const std::scoped_lock lock(mutex_);
    const auto fitting = spare_.lower_bound(size);
    if (fitting != spare_.end() && fitting->first <= size + size / 4) {
      size = fitting->first;
      use(size);
      return spare_.extract(fitting).mapped();
    }
    shrink_to(std::max(most_used_, used_ + size) + pool_slack_bytes - size);
    void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) throw std::bad_alloc();
    if (size >= huge_page_bytes) madvise(block, size, MADV_HUGEPAGE);
    held_ += size;
    use(size);
    return block;
  }

  void give_back(void* block, size_t size) {
    const std::scoped_lock lock(mutex_);
    used_ -= size;
    spare_.emplace(size, block);
  }

  void release_spare() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    most_used_ = used_;
  }

 private:
  void use(size_t size) { most_used_ = std::max(most_used_, used_ += size); }

  void shrink_to(size_t bytes) {
    while (held_ > bytes && !spare_.empty()) {
      const auto enough = spare_.lower_bound(held_ - bytes);
      const auto block = spare_.extract(enough != spare_.end() ? enough : std::prev(spare_.end()));
      munmap(block.mapped(), block.key());
      held_ -= block.key();
    }
  }

  std::mutex mutex_;
  std::multimap<size_t, void*> spare_;
  size_t held_ = 0;
  size_t used_ = 0;
  size_t most_used_ = 0;
};

// Never destroyed, as tensors may outlive static objects.
BlockPool& block_pool() {
  static auto* const pool = new BlockPool;
  return *pool;
}

}  // namespace

void* allocate_block(size_t bytes) {
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  size_t size = bytes + 2 * line_bytes;
  void* start =
      size < least_pooled_bytes ? ::operator new(size, std::align_val_t{line_bytes}) : block_pool().take(size);
  *static_cast<size_t*>(start) = size;
  return static_cast<char*>(start) + line_bytes;
}

void free_block(void* block) {
  if (block == nullptr) return;
  void* start = static_cast<char*>(block) - line_bytes;
  const size_t size = *static_cast<size_t*>(start);
  if (size < least_pooled_bytes) {
    ::operator delete(start, std::align_val_t{line_bytes});
  } else {
    block_pool().give_back(start, size);
  }
}

void release_spare_blocks() {
  block_pool().release_spare();
  malloc_trim(0);
}

int affordable_threads(size_t bytes_each) {
  constexpr size_t working_bytes = size_t{512} << 20;
  return static_cast<int>(std::clamp<size_t>(working_bytes / std::max<size_t>(bytes_each, 1), 1, thread_count()));
}

}  // namespace layerscope
