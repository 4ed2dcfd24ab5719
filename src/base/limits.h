#pragma once

#include <cstddef>
#include <cstdint>

// Readers check these before they allocate. Each lies well above what real files hold.
namespace layerscope::limits {

inline constexpr size_t header_bytes = size_t{1} << 20;
inline constexpr size_t text_file_bytes = size_t{1} << 30;  // Read whole; text dumps are streamed instead.
inline constexpr size_t protobuf_bytes = (size_t{1} << 31) - 1;
inline constexpr size_t inlined_nodes = size_t{1} << 20;
inline constexpr size_t rank = 32;
inline constexpr int64_t elements = int64_t{1} << 34;
inline constexpr int64_t image_pixels = int64_t{1} << 28;
inline constexpr uint64_t decompressed_bytes = uint64_t{1} << 32;
inline constexpr uint64_t compression_ratio = 2048;  // Deflate, which NumPy uses, cannot pass 1032.
inline constexpr int nesting_depth = 128;
inline constexpr size_t yaml_bytes = size_t{1} << 24;
inline constexpr size_t yaml_nodes = size_t{1} << 20;  // With aliases expanded.

}  // namespace layerscope::limits
