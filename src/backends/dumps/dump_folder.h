#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "target/target.h"

namespace layerscope {

// One recorded tensor. What `tensor` leaves out is taken from the file's header, or inferred from the values.
struct DumpFile {
  TargetTensor tensor;
  std::string
      file;  // Relative to a sample's folder. ".npy", ".npz", ".pb", ".txt" and ".csv" are parsed; the rest is raw.
  std::string member;  // The array inside a .npz.
};

// Where each sample's files are, in natural order: the subfolders (`Result_0`, `0`, ...), or `root` itself. A .npz
// that holds a whole sample stands for a folder. `expected`, the number of inputs, settles doubtful cases.
std::vector<Path> find_sample_folders(const Path& root, std::optional<size_t> expected = std::nullopt);

// The subfolders of `root` that each hold the dumps of a whole run, such as a float and a quantized one. Those named
// as float come first. Empty unless there are several.
std::vector<Path> find_dump_sets(const Path& root, std::optional<size_t> expected);
bool is_named_as_float(const Path& folder);
// Puts a path that does not exist where numbered folders skip one, so that the later ones meet their own inputs. It
// only notes numbers that do not count the `expected` inputs from 0 or 1, such as those of every tenth frame.
std::vector<Path> with_missing_samples(const std::vector<Path>& folders, std::optional<size_t> expected, Notes& notes);
// The sample folders of one set of dumps, with a note on how they meet the inputs.
std::vector<Path> order_sample_folders(const Path& root, std::optional<size_t> expected, Notes& notes);

bool is_folder(const Path& path);
bool is_dump_file(const Path& path);
// The files that may hold tensors, in natural order, each named by its relative path without the extension.
std::vector<DumpFile> list_dump_files(const Path& sample_folder);
// Likewise for the files that any of the first few samples has.
std::vector<DumpFile> list_dump_files(const std::vector<Path>& sample_folders);

// The tensor as `Target::run` must return it, or nothing if this sample lacks the file. A raw file that does not fit
// its declared shape comes back flat, so that it is reported and never cropped.
std::optional<Tensor> read_dump(const Path& sample_folder, const DumpFile& dump);

bool has_typed_header(const DumpFile& dump);
// A file with a header, or of text, says its own type; only raw bytes need theirs inferred.
void learn_type(const std::vector<Path>& sample_folders, DumpFile& dump);

// Recorded values as a target. Vendors subclass it to add `deployment`.
class DumpTarget : public Target {
 public:
  // Completes `info` with `tensors`, `sample_count`, `concurrent` and `takes_inputs`. Give `files` in execution order.
  DumpTarget(TargetInfo info, std::vector<Path> sample_folders, std::vector<DumpFile> files);

  const TargetInfo& info() const override { return info_; }
  void select(const std::vector<std::string>& tensors) override;
  std::vector<TensorMap> run(std::span<const Sample> samples) override;

 protected:
  TargetInfo info_;

 private:
  std::vector<Path> sample_folders_;
  std::vector<DumpFile> files_;
  std::vector<bool> selected_;
};

// For `TargetInfo::name`: the last part of the path, also for "dumps/" and ".".
std::string folder_name(const Path& folder);

}  // namespace layerscope
