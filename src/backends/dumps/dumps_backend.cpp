#include <algorithm>

#include "backends/dumps/code_type.h"
#include "backends/dumps/dump_folder.h"
#include "backends/dumps/manifest.h"
#include "base/error.h"
#include "base/text.h"
#include "target/backend.h"

namespace layerscope {
namespace {

int recognize_dumps(const TargetRequest& request) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(request.location, ignored)) return 0;
  if (has_manifest(request.location)) return 2;
  return list_dump_files(find_sample_folders(request.location)).empty() ? 0 : 1;
}

std::vector<DumpFile> files_of_manifest(const Manifest& manifest, const std::vector<Path>& folders, Notes& notes) {
  std::vector<DumpFile> files;
  std::vector<std::string> guessed;
  for (const ManifestTensor& tensor : manifest.tensors) {
    if (tensor.constant) continue;
    files.push_back({.tensor = {tensor.name, tensor.aliases, tensor.dtype, tensor.shape, tensor.valid_shape,
                                tensor.permutation, tensor.encoding},
                     .file = tensor.file,
                     .member = extension_of(tensor.file) == ".npz" ? tensor.name : ""});
    const bool is_untyped = tensor.encoding && manifest.untyped_encodings.contains(tensor.name);
    if (is_untyped && settle_code_type(folders, files.back()))
      guessed.push_back(tensor.name + " (" + std::string(to_string(files.back().tensor.encoding.value().dtype)) + ")");
  }
  if (!guessed.empty()) {
    notes.guess(
        "The type of the codes was guessed from the values of {}. State it as the encoding's 'dtype' in the manifest.",
        list_some(guessed));
  }
  return files;
}

std::vector<Path> folders_of_manifest(const Manifest& manifest, const Path& root, std::optional<size_t> expected,
                                      Notes& notes) {
  std::error_code ignored;
  std::vector<Path> folders;
  for (const ManifestSample& sample : manifest.samples) {
    folders.push_back(root / sample.folder);
    if (!std::filesystem::is_directory(folders.back(), ignored)) {
      fail("{}: the manifest lists this folder, but it is missing; copy the dump again", folders.back().string());
    }
  }
  if (!folders.empty()) return folders;
  const auto is_at_root = [&](const ManifestTensor& tensor) {
    return std::filesystem::exists(root / tensor.file, ignored);
  };
  if (std::ranges::any_of(manifest.tensors, is_at_root)) return {root};
  return with_missing_samples(find_sample_folders(root, expected), expected, notes);
}

std::vector<std::shared_ptr<Target>> open_dumps(const TargetRequest& request) {
  const Path root = request.location;
  if (!request.reference) {
    fail(
        "{}: found tensor dumps, which need a model to be compared with. Try: layerscope inspect MODEL.onnx {} "
        "--input PATH, or layerscope diff for two folders",
        request.location, request.location);
  }
  const auto expected = request.samples ? std::optional(request.samples->size()) : std::nullopt;
  TargetInfo info{.name = folder_name(root), .kind = "dumps", .path = request.location};
  if (has_manifest(root)) {
    const Manifest manifest = read_manifest(root);
    if (manifest.unfinished)
      fail("{}: this dump was interrupted, and may mix old and new files; make it again", request.location);
    info.notes = manifest.notes;
    const std::vector<Path> folders = folders_of_manifest(manifest, root, expected, info.notes);
    const std::vector<DumpFile> files = files_of_manifest(manifest, folders, info.notes);
    return {std::make_shared<DumpTarget>(info, folders, files)};
  }
  if (const std::vector<Path> sets = find_dump_sets(root, expected);
      sets.size() == 2 && is_named_as_float(sets[0]) && !is_named_as_float(sets[1])) {
    std::vector<std::shared_ptr<Target>> stages;
    info.notes.guess("'{}' holds two sets of dumps. They were taken as stages: '{}', then '{}'.", info.name,
                     folder_name(sets[0]), folder_name(sets[1]));
    for (const Path& set : sets) {
      TargetInfo stage{.name = folder_name(set), .kind = info.kind, .path = set.string(), .notes = info.notes};
      const std::vector<Path> folders = order_sample_folders(set, expected, stage.notes);
      stages.push_back(std::make_shared<DumpTarget>(stage, folders, list_dump_files(folders)));
    }
    return stages;
  }
  const std::vector<Path> folders = order_sample_folders(root, expected, info.notes);
  return {std::make_shared<DumpTarget>(info, folders, list_dump_files(folders))};
}

}  // namespace

Backend dumps_backend() { return {.kind = "dumps", .recognize = recognize_dumps, .open = open_dumps}; }

}  // namespace layerscope
