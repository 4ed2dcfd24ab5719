#pragma once

#include <cstddef>

// One store of memory for tensors, ours and the runtime's. A large block that one frees serves the other, without the
// page faults of a fresh one, and the store never holds much more than was once in use at one time.
namespace layerscope {

// Aligned to 64 bytes. Throws std::bad_alloc.
void* allocate_block(size_t bytes);
void free_block(void* block);
// Gives the blocks that are not in use back to the system.
void release_spare_blocks();

// How many items that each hold this much may be worked on at once; at least one.
int affordable_threads(size_t bytes_each);

}  // namespace layerscope
