#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace layerscope {

// Bytes in memory as a file, for libraries that read through callbacks. Each callback gets it as `user`.
struct ByteCursor {
  std::string_view bytes;
  int64_t position = 0;

  static ByteCursor& of(void* user) { return *static_cast<ByteCursor*>(user); }

  int64_t seek(int64_t offset, int whence) {
    const int64_t base = whence == SEEK_CUR ? position : whence == SEEK_END ? std::ssize(bytes) : 0;
    return position = base + std::clamp(offset, -base, std::ssize(bytes) - base);
  }
  int64_t read(void* into, int64_t count) {
    const auto copied = static_cast<int64_t>(bytes.copy(static_cast<char*>(into), count, position));
    position += copied;
    return copied;
  }
};

}  // namespace layerscope
