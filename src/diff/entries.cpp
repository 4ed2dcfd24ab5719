#include "diff/entries.h"

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "files/image.h"
#include "formats/onnx/onnx_file.h"

namespace layerscope {
namespace {

bool holds_no_tensor(const std::string& extension) {
  return is_image_extension(extension) ||
         is_among(extension,
                  ".json .yaml .yml .md .log .html .xml .py .sh .onnx .tflite .dlc .wav .zip .gz .pdf .xlsx .pt .pkl");
}

// For a file whose extension says nothing: digits, and no byte that text would not hold.
bool reads_as_text(const std::string& head) {
  const std::string text = decode_text(head);
  return text.find_first_of("0123456789") != std::string::npos &&
         std::ranges::all_of(text, [](char c) { return (c >= ' ' && c <= '~') || c == '\n' || c == '\t'; });
}

StoredArray open_pb(const Path& path) {
  const ByteStore store(path);
  if (const auto raw = find_raw_tensor(store.read(0, size_t{1} << 12), store.size()))
    return {store, raw->offset, raw->dtype, element_count(raw->shape), raw->shape};
  const Tensor tensor = parse_tensor_pb(MappedFile(path).bytes(), path.string()).tensor;
  if (!tensor.is_numeric()) fail("{}: found a value that is {}, expected numbers", path.string(), tensor.opaque_kind());
  return store_tensor(tensor);
}

void add_archive(const DiffEntry& file, bool in_folder, std::vector<DiffEntry>& entries) {
  const auto archive = std::make_shared<NpzArchive>(file.file);
  const auto mutex = std::make_shared<std::mutex>();
  const std::vector<std::string>& names = archive->names();
  for (size_t i = 0; i < names.size(); ++i) {
    DiffEntry entry = file;
    entry.name += ":" + names[i];
    if (!in_folder) entry.stem = names[i];
    if (in_folder && names.size() > 1) entry.stem += "/" + names[i];
    // A folder may hold more archives than can be open at once.
    if (in_folder) {
      entry.open = [path = file.file, i] { return open_npz_array(NpzArchive(path).open(i)); };
    } else {
      entry.open = [archive, mutex, i] {
        const std::scoped_lock lock(*mutex);
        return open_npz_array(archive->open(i));
      };
    }
    entries.push_back(std::move(entry));
  }
}

void add_file(const Path& path, const std::string& name, DType raw_type, bool in_folder,
              std::vector<DiffEntry>& entries) {
  const std::string extension = extension_of(path);
  const bool is_raw = is_among(extension, ".bin .raw");
  const bool is_text = is_among(extension, ".txt .csv .tsv");
  const bool is_known = is_raw || is_text || is_among(extension, ".npy .npz .pb .dat .data .out");
  DiffEntry entry{.name = name, .stem = name.substr(0, name.size() - (is_known ? extension.size() : 0)), .file = path};
  try {
    if (std::filesystem::is_other(path)) fail("{}: found a pipe or a device, expected a regular file", path.string());
    if (extension == ".npz") return add_archive(entry, in_folder, entries);
    const std::string head = read_head(path, 512);
    if (extension == ".npy" || looks_like_npy(head)) {
      entry.open = [path] { return open_npy(path); };
    } else if (extension == ".pb") {
      entry.open = [path] { return open_pb(path); };
    } else if (is_text || (!is_raw && reads_as_text(head))) {
      entry.format = EntryFormat::text;
      entry.open = [path] { return open_text(path); };
    } else {
      entry.format = EntryFormat::raw;
      entry.open = [path, raw_type] { return open_raw(path, raw_type); };
    }
  } catch (const Error& error) {
    // One bad file in a folder must not hide the others.
    if (!in_folder) throw;
    entry.open = [error]() -> StoredArray { throw error; };
  }
  entries.push_back(std::move(entry));
}

}  // namespace

DiffListing list_tensors(const Path& path, DType raw_type) {
  DiffListing listing;
  if (!std::filesystem::is_directory(path)) {
    if (holds_no_tensor(extension_of(path))) {
      fail(
          "{}: found a {} file, expected a tensor as text, raw binary, .npy, .npz or .pb; to compare models, use "
          "`layerscope inspect`",
          path.string(), extension_of(path));
    }
    add_file(path, path.filename().string(), raw_type, false, listing.entries);
    listing.is_one_tensor = listing.entries.size() == 1;
  } else {
    for (const Path& file : list_tree(path)) {
      const std::string name = file.lexically_relative(path).string();
      if (holds_no_tensor(extension_of(file))) {
        listing.ignored.push_back(name);
      } else {
        add_file(file, name, raw_type, true, listing.entries);
      }
    }
  }
  if (listing.entries.empty()) fail("{}: found no tensor files in this folder", path.string());
  std::ranges::sort(listing.entries, natural_less, &DiffEntry::name);
  return listing;
}

}  // namespace layerscope
