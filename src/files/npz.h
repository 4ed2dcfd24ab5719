#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/io.h"
#include "files/npy.h"

struct zip;
struct zip_file;

namespace layerscope {

bool looks_like_npz(std::string_view head);

// One array of an archive, decompressed as it is read.
class NpzArray {
 public:
  const NpyHeader& header() const { return header_; }
  // The size of the data. Fails above limits::decompressed_bytes.
  uint64_t checked_size() const;
  // Fills `bytes` with the next part of the data, as stored.
  void read(std::span<char> bytes);
  // All the data at once.
  Tensor load();

 private:
  friend class NpzArchive;
  NpzArray(std::shared_ptr<zip> archive, uint64_t index, std::string origin);

  std::shared_ptr<zip> archive_;
  std::shared_ptr<zip_file> file_;
  std::string origin_;
  uint64_t unread_ = 0;
  NpyHeader header_;
};

// For one thread at a time, together with its arrays.
class NpzArchive {
 public:
  explicit NpzArchive(const Path& path);
  // In the archive's order, without ".npy".
  const std::vector<std::string>& names() const { return names_; }
  NpzArray open(size_t position) const;

 private:
  std::shared_ptr<zip> archive_;
  std::string origin_;
  std::vector<std::string> names_;
  std::vector<uint64_t> indices_;
};

}  // namespace layerscope
