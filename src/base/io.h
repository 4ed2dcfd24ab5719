#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

using Path = std::filesystem::path;

// A file's bytes, mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  std::string_view bytes() const { return {static_cast<const char*>(mapping_.get()), size_}; }
  const std::shared_ptr<const void>& owner() const { return mapping_; }

 private:
  std::shared_ptr<const void> mapping_;
  size_t size_ = 0;
};

// At most `most` bytes from the start, for recognising a file by its content.
std::string read_head(const Path& path, size_t most);
// The whole file as it is, up to limits::text_file_bytes. Pipes work too.
std::string read_file(const Path& path);
// The whole file through decode_text.
std::string read_text(const Path& path);

// The extension in lower case, with its dot.
std::string extension_of(const Path& path);
// A folder's entries in natural order, without hidden files and the litter of file managers and archivers.
std::vector<Path> list_folder(const Path& folder);
// Every file below a folder, likewise. A link to a folder is followed unless it would repeat files or make a loop.
std::vector<Path> list_tree(const Path& folder);
void make_folder(const Path& folder);

// Writes files beside their destinations and renames them only once all are on disk, so that a full disk or a kill
// leaves earlier files whole.
class FileTransaction {
 public:
  FileTransaction() = default;
  FileTransaction(const FileTransaction&) = delete;
  FileTransaction& operator=(const FileTransaction&) = delete;
  ~FileTransaction();

  void write(const Path& destination, std::string_view bytes) { write_parts(destination, {bytes}); }
  void write_parts(const Path& destination, const std::vector<std::string_view>& parts);
  void commit();

 private:
  std::vector<std::pair<Path, Path>> staged_;  // Temporary file, destination.
};

// One file, replaced whole or not at all. Makes its folder.
void write_file(const Path& destination, std::string_view bytes);

// A fresh private folder, removed with its content on destruction.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();
  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace layerscope
