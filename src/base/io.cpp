#include "base/io.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "base/paths.h"
#include "base/text.h"

namespace layerscope {
namespace {

namespace fs = std::filesystem;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

[[noreturn]] void fail_errno(const char* action, const Path& path) {
  const char* reason = std::strerror(errno);
  fail("{}: cannot {}: {}", path.string(), action, reason);
}

int open_for_reading(const Path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail("{}: found a folder, expected a file", path.string());
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) fail_errno("open it", path);
  return number;
}

void write_all(const Descriptor& file, const std::vector<std::string_view>& parts, const Path& destination) {
  if (file.get() < 0) fail_errno("write it", destination);
  for (std::string_view bytes : parts) {
    while (!bytes.empty()) {
      const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail_errno("write it", destination);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }
}

bool is_litter(const std::string& name) {
  const std::string lower = to_lower(name);
  return name.starts_with('.') || lower == "thumbs.db" || lower == "desktop.ini" || lower == "__macosx";
}

// `trees` holds the real paths of the root and of the linked folders so far.
void add_tree(const Path& folder, std::vector<Path>& trees, std::vector<Path>& files) {
  std::error_code ignored;
  for (const Path& entry : list_folder(folder)) {
    if (!fs::is_directory(entry, ignored)) {
      // A broken link stays, so that its reader reports it.
      if (!fs::is_other(entry, ignored)) files.push_back(entry);
      continue;
    }
    if (fs::is_symlink(entry, ignored)) {
      const Path real = fs::canonical(entry);
      if (std::ranges::any_of(trees,
                              [&](const Path& tree) { return lies_under(real, tree) || lies_under(tree, real); }))
        continue;
      trees.push_back(real);
    }
    add_tree(entry, trees, files);
  }
}

// The standard stream that a link such as /dev/stdout leads to, or -1.
int linked_stream(const Path& path) {
  std::error_code ignored;
  if (!fs::is_symlink(path, ignored)) return -1;
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (fs::equivalent(path, fmt::format("/dev/fd/{}", stream), ignored)) return stream;
  }
  return -1;
}

}  // namespace

MappedFile::MappedFile(const Path& path) {
  const Descriptor file(open_for_reading(path));
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_errno("read it", path);
  if (!S_ISREG(status.st_mode)) fail("{}: found a pipe or a device, expected a regular file", path.string());
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;
  mapping_ = map_file(file.get(), 0, size_, path.string(), Paging::on_demand);
  if (!mapping_) fail_errno("read it", path);
}

std::string read_head(const Path& path, size_t most) {
  const Descriptor file(open_for_reading(path));
  std::string bytes;
  while (bytes.size() < most) {
    const size_t have = bytes.size();
    bytes.resize(have + std::min(most - have, std::clamp<size_t>(have, 1 << 14, 1 << 22)));
    const ssize_t got = read(file.get(), bytes.data() + have, bytes.size() - have);
    if (got < 0 && errno != EINTR) fail_errno("read it", path);
    bytes.resize(have + std::max<ssize_t>(got, 0));
    if (got == 0) break;
  }
  return bytes;
}

std::string read_file(const Path& path) {
  const auto check = [&](uintmax_t size) {
    if (size > limits::text_file_bytes) {
      fail("{}: larger than the limit of {} MB for this kind of file", path.string(), limits::text_file_bytes >> 20);
    }
  };
  std::error_code error;
  if (const uintmax_t size = fs::file_size(path, error); !error) check(size);
  std::string bytes = read_head(path, limits::text_file_bytes + 1);
  check(bytes.size());
  return bytes;
}

std::string read_text(const Path& path) { return decode_text(read_file(path)); }

std::string extension_of(const Path& path) { return to_lower(path.extension().string()); }

std::vector<Path> list_folder(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!is_litter(entry->path().filename().string())) entries.push_back(entry->path());
  }
  if (error) fail("{}: cannot list it: {}", folder.string(), error.message());
  std::ranges::sort(entries, [](const Path& a, const Path& b) { return natural_less(a.native(), b.native()); });
  return entries;
}

std::vector<Path> list_tree(const Path& folder) {
  std::error_code ignored;  // Listing the folder says what is wrong with it.
  std::vector<Path> trees = {fs::canonical(folder, ignored)};
  std::vector<Path> files;
  add_tree(folder, trees, files);
  return files;
}

void make_folder(const Path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) fail("{}: cannot make this folder: {}", folder.string(), error.message());
}

FileTransaction::~FileTransaction() {
  for (const auto& [temporary, destination] : staged_) unlink(temporary.c_str());
}

void FileTransaction::write_parts(const Path& destination, const std::vector<std::string_view>& parts) {
  std::error_code ignored;
  const fs::file_status status = fs::status(destination, ignored);
  if (fs::is_directory(status)) fail("{}: cannot write it: a folder has this name", destination.string());
  // A rename would replace a pipe, a device, or /dev/stdout where that leads to a file.
  if (const int stream = linked_stream(destination); stream >= 0 || fs::is_other(status)) {
    const Descriptor file(stream >= 0 ? fcntl(stream, F_DUPFD_CLOEXEC, 0)
                                      : open(destination.c_str(), O_WRONLY | O_CLOEXEC));
    write_all(file, parts, destination);
    return;
  }
  make_folder(destination.parent_path());
  std::random_device random;
  const Path temporary = destination.parent_path() / fmt::format(".layerscope-{:08x}{:08x}", random(), random());
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() >= 0) staged_.emplace_back(temporary, destination);
  write_all(file, parts, destination);
  // Flushing is slow, and matters only where it protects an earlier file.
  if (fs::exists(status) && fsync(file.get()) != 0) fail_errno("write it", destination);
}

void FileTransaction::commit() {
  require_unchanged_files();
  for (const auto& [temporary, destination] : staged_) {
    if (rename(temporary.c_str(), destination.c_str()) != 0) fail_errno("write it", destination);
  }
  staged_.clear();
}

void write_file(const Path& destination, std::string_view bytes) {
  FileTransaction transaction;
  transaction.write(destination, bytes);
  transaction.commit();
}

TempFolder::TempFolder() {
  std::error_code error;
  const Path parent = fs::temp_directory_path(error);
  if (error) fail("cannot use the temporary folder: {}; check TMPDIR", error.message());
  std::string pattern = (parent / "layerscope-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr) fail_errno("make a temporary folder in it", parent);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace layerscope
