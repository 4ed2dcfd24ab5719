#include "files/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "files/tensor_file.h"

namespace layerscope {
namespace {

std::shared_ptr<zip> open_zip(const Path& path) {
  if (!looks_like_npz(read_head(path, 4))) fail("{}: not a .npz file: it is no ZIP archive", path.string());
  int code = 0;
  zip* archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (archive != nullptr) return {archive, zip_discard};
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail("{}: the archive is truncated or damaged: {}", path.string(), reason);
}

void check_decompressed_size(uint64_t bytes, const std::string& origin) {
  if (bytes > limits::decompressed_bytes) {
    fail("{}: unpacks to more than the limit of {} GB; save the arrays as .npy files", origin,
         limits::decompressed_bytes >> 30);
  }
}

}  // namespace

bool looks_like_npz(std::string_view head) { return head.starts_with("PK\3\4") || head.starts_with("PK\5\6"); }

NpzArray::NpzArray(std::shared_ptr<zip> archive, uint64_t index, std::string origin)
    : archive_(std::move(archive)), origin_(std::move(origin)) {
  zip_stat_t status;
  zip_file* file =
      zip_stat_index(archive_.get(), index, 0, &status) == 0 ? zip_fopen_index(archive_.get(), index, 0) : nullptr;
  if (file == nullptr) fail("{}: cannot unpack it: {}", origin_, zip_strerror(archive_.get()));
  file_ = std::shared_ptr<zip_file>(file, zip_fclose);
  if (status.size / limits::compression_ratio > status.comp_size) {
    fail("{}: claims to unpack from {} bytes to {}, above the limit of {} to 1", origin_, status.comp_size, status.size,
         limits::compression_ratio);
  }
  unread_ = status.size;
  std::string head(std::min<uint64_t>(npy_prefix_bytes, status.size), '\0');
  read(head);
  head.resize(std::min<uint64_t>(npy_data_offset(head, origin_), status.size));
  read(std::span(head).subspan(npy_prefix_bytes));
  header_ = parse_npy_header(head, status.size, origin_);
}

void NpzArray::read(std::span<char> bytes) {
  if (bytes.empty()) return;
  bool whole = zip_fread(file_.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
  unread_ -= bytes.size();
  // The checksum is verified only on reading past the end.
  if (char extra = 0; whole && unread_ == 0) whole = zip_fread(file_.get(), &extra, 1) == 0;
  if (!whole) fail("{}: the archive is truncated or damaged: {}", origin_, zip_file_strerror(file_.get()));
}

uint64_t NpzArray::checked_size() const {
  const uint64_t size = stored_size(header_.dtype, header_.shape, origin_);
  check_decompressed_size(size, origin_);
  return size;
}

Tensor NpzArray::load() {
  const uint64_t size = checked_size();
  // The size is only the archive's claim, so memory grows as the data really arrives.
  std::unique_ptr<char, void (*)(void*)> data(nullptr, std::free);
  for (uint64_t filled = 0; filled < size;) {
    const uint64_t room = std::min(size, std::max<uint64_t>(2 * filled, uint64_t{1} << 24));
    char* const grown = static_cast<char*>(std::realloc(data.get(), room));
    if (grown == nullptr) throw std::bad_alloc();
    std::ignore = data.release();
    data.reset(grown);
    read({grown + filled, room - filled});
    filled = room;
  }
  const std::shared_ptr<const void> owner = std::move(data);
  return arrange_npy_data(Tensor(header_.dtype, header_.shape, owner.get(), owner), header_);
}

NpzArchive::NpzArchive(const Path& path) : archive_(open_zip(path)), origin_(path.string()) {
  const uintmax_t archive_size = std::filesystem::file_size(path);
  std::set<std::string> seen;
  for (int64_t index = 0, count = zip_get_num_entries(archive_.get(), 0); index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, 0, &status) != 0 || status.comp_size > archive_size) {
      fail("{}: the archive is truncated or damaged", origin_);
    }
    std::string name = status.name;
    if (!to_lower(name).ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - 4);
    if (!seen.insert(name).second) fail("{}: holds two arrays named '{}'", origin_, printable(name));
    names_.push_back(std::move(name));
    indices_.push_back(index);
  }
  if (names_.empty()) fail("{}: the archive holds no .npy arrays; save them with numpy.savez", origin_);
}

NpzArray NpzArchive::open(size_t position) const {
  return {archive_, indices_.at(position), fmt::format("{}: array '{}'", origin_, printable(names_[position]))};
}

TensorMap read_npz(const Path& path, const std::function<bool(const std::string&)>& wanted) {
  const NpzArchive archive(path);
  TensorMap arrays;
  std::vector<size_t> positions;
  uint64_t total = 0;
  for (size_t i = 0; i < archive.names().size(); ++i) {
    arrays[archive.names()[i]] = {};
    if (wanted && !wanted(archive.names()[i])) continue;
    positions.push_back(i);
    total += archive.open(i).checked_size();
    check_decompressed_size(total, path.string());
  }
  for (const size_t i : positions) arrays[archive.names()[i]] = archive.open(i).load();
  return arrays;
}

}  // namespace layerscope
