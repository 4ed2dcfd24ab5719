// From a path to the files that hold samples.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "files/image.h"
#include "files/npz.h"
#include "files/tensor_file.h"
#include "formats/onnx/onnx_file.h"
#include "samples/feed.h"
#include "samples/fit.h"
#include "samples/mapped_array.h"
#include "samples/media.h"

namespace layerscope {
namespace {

enum class FileKind { unknown, npy, npz, raw, text, pb, image, audio };

constexpr const char* known_kinds = ".npy, .npz, .raw, .bin, .pb, PNG, JPEG, WebP, TIFF, BMP, WAV or FLAC";

FileKind kind_by_name(const Path& path) {
  static const std::map<std::string, FileKind> kinds = {
      {".npy", FileKind::npy}, {".npz", FileKind::npz},   {".raw", FileKind::raw},   {".bin", FileKind::raw},
      {".pb", FileKind::pb},   {".wav", FileKind::audio}, {".flac", FileKind::audio}};
  if (is_image_extension(extension_of(path))) return FileKind::image;
  const auto found = kinds.find(extension_of(path));
  return found == kinds.end() ? FileKind::unknown : found->second;
}

// For a file that the user named, whose extension may say nothing.
FileKind kind_of_named_file(const Path& path) {
  if (const FileKind kind = kind_by_name(path); kind != FileKind::unknown) return kind;
  const std::string head = read_head(path, 32);
  if (head.starts_with("\x93NUMPY")) return FileKind::npy;
  if (looks_like_image(head)) return FileKind::image;
  if (head.starts_with("fLaC")) return FileKind::audio;
  if (extension_of(path) == ".txt" || extension_of(path) == ".csv") return FileKind::text;
  fail("{}: is not a kind of file that holds inputs. Expected {}", path.string(), known_kinds);
}

// The K of ONNX's "input_K.pb".
std::optional<int64_t> numbered_pb(const Path& path, std::string_view prefix) {
  const std::string stem = path.stem().string();
  if (extension_of(path) != ".pb" || !stem.starts_with(prefix)) return std::nullopt;
  return parse_int(std::string_view(stem).substr(prefix.size()));
}

DType raw_type(const Path& path, const InputSpec& spec, const SampleContext& context) {
  context.has_read_raw = true;
  DType dtype = spec.dtype;
  const std::string& wanted = context.options.raw_dtype;
  if (!wanted.empty() && !parse_name(wanted, dtype))
    fail("--raw-dtype {}: expected a type such as float32 or uint8", wanted);
  if (element_size(dtype) == 0) fail("{}: a headerless file cannot hold {} values", path.string(), to_string(dtype));
  return dtype;
}

Tensor shape_raw(const Tensor& flat, const Path& path, const InputSpec& spec, const SampleContext& context) {
  Tensor values = shape_flat_values(flat, spec, path.string());
  if (spec.shape && values.shape().size() > spec.shape->size()) {
    context.notes.guess(
        "A headerless file for input '{}' was read as several samples of {}. If it holds one "
        "sample of a wider type, say so with --raw-dtype.",
        spec.name, to_string(flat.dtype()));
  }
  return values;
}

Tensor read_pb(const Path& path, const InputSpec& spec) {
  const MappedFile file(path);
  if (spec.other_type) return parse_container_pb(file.bytes(), *spec.other_type, path.string());
  return parse_tensor_pb(file.bytes(), path.string()).tensor;
}

// The array for one input from an archive, where it need not bear the input's name if it is alone.
Tensor pick_array(const Path& path, const InputSpec& spec) {
  const NpzArchive archive(path);
  const std::vector<std::string>& names = archive.names();
  const size_t position = names.size() == 1 ? 0 : std::ranges::find(names, spec.name) - names.begin();
  if (position < names.size()) return archive.open(position).load();
  fail("{}: holds {}, and none is named after input '{}'", path.string(), count_of(names.size(), "array"), spec.name);
}

Tensor read_array(const Path& path, FileKind kind, const InputSpec& spec, const SampleContext& context) {
  switch (kind) {
    case FileKind::npy:
      return read_npy(path);
    case FileKind::npz:
      return pick_array(path, spec);
    case FileKind::raw:
      return shape_raw(read_raw(path, raw_type(path, spec, context)), path, spec, context);
    case FileKind::text:
      return shape_flat_values(read_text_tensor(path), spec, path.string());
    case FileKind::pb:
      return read_pb(path, spec);
    case FileKind::image:
      return image_input(path, spec, context);
    default:
      fail("{}: audio needs a flag of its own: --input NAME=PATH", path.string());
  }
}

// Arrays that are no inputs may hold anything, such as file names, and are only listed.
TensorMap read_archive(const Path& path, const SampleContext& context) {
  const auto is_input = [&](const std::string& name) { return find_spec(context.specs, name) != nullptr; };
  TensorMap arrays = read_npz(path, is_input);
  const bool is_anonymous = arrays.size() == 1 && !is_input(arrays.begin()->first);
  if (is_anonymous && unnamed_inputs(context).size() == 1) return {{"", read_npz(path).begin()->second}};
  return arrays;
}

Clip open_clip(const Path& path, FileKind kind, const InputSpec* input, bool split_batch,
               const SampleContext& context) {
  const std::string origin = path.string();
  if (input == nullptr && kind == FileKind::npz)
    return clip_of_arrays(read_archive(path, context), split_batch, origin, context);
  const InputSpec& spec = input != nullptr ? *input : sole_input(context, origin);
  if (kind == FileKind::audio) return audio_clip(path, spec, context);
  const auto clip_of = [&](const Tensor& array) {
    return clip_of_arrays({{spec.name, array}}, split_batch, origin, context);
  };
  if (kind == FileKind::npy) {
    const MappedFile file(path);
    if (const auto view = view_npy(file, origin)) return copy_out_of(file, clip_of(*view));
  } else if (kind == FileKind::raw) {
    const MappedFile file(path);
    if (const auto view = view_raw(file, raw_type(path, spec, context), origin)) {
      return copy_out_of(file, clip_of(shape_raw(*view, path, spec, context)));
    }
  }
  return clip_of(read_array(path, kind, spec, context));
}

// Walks a folder, in natural order.
class ItemFinder {
 public:
  ItemFinder(Path root, const InputSpec* input, const SampleContext& context)
      : root_(std::move(root)), input_(input), context_(&context) {}

  FeedItem file_item(const Path& path, FileKind kind, bool split_batch) const {
    const std::string name = (path == root_ ? path.filename() : path.lexically_relative(root_)).string();
    const auto open = [path, kind, split_batch, input = input_, context = context_] {
      return open_clip(path, kind, input, split_batch, *context);
    };
    return {name, open, (kind == FileKind::audio ? path : path.parent_path()).string(), kind == FileKind::image};
  }

  std::vector<FeedItem> folder_items() const {
    std::vector<Path> folders;
    std::map<Path, std::vector<Path>> files;
    std::set<std::string> skipped;
    for (const Path& path : list_tree(root_)) {
      if (kind_by_name(path) == FileKind::unknown) {
        skipped.insert(extension_of(path));
      } else if (!numbered_pb(path, "output_")) {
        if (!files.contains(path.parent_path())) folders.push_back(path.parent_path());
        files[path.parent_path()].push_back(path);
      }
    }
    if (folders.empty()) fail("{}: holds no inputs. Expected files of {}", root_.string(), known_kinds);
    if (!skipped.empty()) {
      context_->notes.gap("Files among the inputs were skipped for their extensions: {}.",
                          list_some({skipped.begin(), skipped.end()}));
    }
    std::vector<FeedItem> items;
    for (const Path& folder : folders) add_folder(folder, files[folder], items);
    return items;
  }

 private:
  using Record = std::map<const InputSpec*, Path>;

  // The files of a folder that holds one file for each input; empty for any other folder.
  Record as_record(const std::vector<Path>& files) const {
    const std::vector<InputSpec>& specs = context_->specs;
    Record record;
    for (const Path& path : files) {
      const auto number = numbered_pb(path, "input_");
      const InputSpec* spec = specs.size() > 1 || number ? find_spec(specs, path.stem().string()) : nullptr;
      if (number) {
        const bool in_range = *number >= 0 && std::cmp_less(*number, specs.size());
        spec = in_range ? &specs[static_cast<size_t>(*number)] : nullptr;
        if (spec == nullptr || !spec->other_type) {
          const InputSpec* named = find_spec(specs, parse_tensor_pb(MappedFile(path).bytes(), path.string()).name);
          if (named != nullptr) spec = named;
        }
      }
      if (spec == nullptr || !record.emplace(spec, path).second) return {};
    }
    if (input_ != nullptr) std::erase_if(record, [&](const auto& entry) { return entry.first != input_; });
    return record;
  }

  void add_folder(const Path& folder, const std::vector<Path>& files, std::vector<FeedItem>& items) const {
    const Record record = as_record(files);
    if (record.empty()) {
      for (const Path& path : files) items.push_back(file_item(path, kind_by_name(path), false));
      return;
    }
    const auto open = [record, folder, context = context_] {
      TensorMap arrays;
      for (const auto& [spec, path] : record)
        arrays[spec->name] = read_array(path, kind_by_name(path), *spec, *context);
      return clip_of_arrays(arrays, false, folder.string(), *context);
    };
    const Path relative = folder.lexically_relative(root_);
    items.push_back({(relative == "." ? folder.filename() : relative).string(), open, folder.parent_path().string()});
  }

  Path root_;
  const InputSpec* input_;
  const SampleContext* context_;
};

}  // namespace

std::vector<FeedItem> find_items(const Path& path, const InputSpec* input, const SampleContext& context) {
  std::error_code error;
  if (!std::filesystem::exists(path, error)) {
    const bool has_name = input == nullptr && path.string().find('=') != std::string::npos;
    fail("{}: no such file or folder{}", path.string(),
         has_name ? ". If this is NAME=PATH, the model's inputs are " + list_some(spec_names(context.specs), 12) : "");
  }
  const ItemFinder finder(path, input, context);
  if (std::filesystem::is_directory(path, error)) return finder.folder_items();
  const FileKind kind = kind_of_named_file(path);
  return {finder.file_item(path, kind, kind == FileKind::npy || kind == FileKind::npz)};
}

}  // namespace layerscope
