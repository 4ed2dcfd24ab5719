#include "commands/dump.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/mapping.h"
#include "base/parallel.h"
#include "base/text.h"
#include "commands/backends.h"
#include "commands/dump/describe_tensors.h"
#include "commands/dump/dump_names.h"
#include "commands/idle_flags.h"
#include "files/tensor_file.h"
#include "formats/onnx/onnx_file.h"
#include "model/topology.h"
#include "runtime/exact.h"
#include "runtime/steady_branches.h"
#include "runtime/stream.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

std::string dump_extension(const std::string& format) {
  if (format == "npy" || format == "raw") return "." + format;
  if (format != "text") fail("--format: found '{}', expected npy, raw or text", format);
  return ".txt";
}

Notes keep_chosen_tensors(std::vector<ManifestTensor>& tensors, const DumpOptions& options) {
  std::vector<std::string> names;
  for (const ManifestTensor& tensor : tensors) names.push_back(tensor.name);
  Notes notes = idle_patterns("--include", options.include, names);
  notes.add(idle_patterns("--exclude", options.exclude, names));
  const auto matches = [](const std::vector<std::string>& patterns, const std::string& name) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) { return glob_match(pattern, name); });
  };
  std::erase_if(tensors, [&](const ManifestTensor& tensor) {
    return (!options.include.empty() && !matches(options.include, tensor.name)) ||
           matches(options.exclude, tensor.name);
  });
  if (tensors.empty()) fail("{}: --include and --exclude leave no tensor to dump", options.model);
  return notes;
}

// Stages a dump's files, and fills in its manifest on the way.
class DumpWriter {
 public:
  DumpWriter(const DumpOptions& options, Manifest manifest)
      : root_(options.output), format_(options.format), manifest_(std::move(manifest)) {
    DumpNamer namer;
    // Names that need no change go first, so that no file bears the very name of another tensor.
    for (const bool portable : {true, false}) {
      for (ManifestTensor& tensor : manifest_.tensors) {
        if (is_portable_name(tensor.name) == portable)
          tensor.file = namer.stem_for(tensor.name) + dump_extension(format_);
      }
    }
    if (has_manifest(root_)) note_earlier_dump(read_manifest(root_));
    claim(root_ / manifest_file_name);
  }

  void write_sample(const std::string& name, const TensorMap& values) {
    ManifestSample sample{.folder = std::to_string(manifest_.samples.size()), .name = name};
    for (ManifestTensor& tensor : manifest_.tensors) {
      const Tensor& value = values.at(tensor.name);
      if (!value.is_numeric()) continue;
      if (!tensor.dtype) tensor.dtype = numpy_type(value.dtype());
      if (!tensor.shape) tensor.shape = value.shape();
      if (tensor.shape != value.shape()) sample.shapes[tensor.name] = value.shape();
      write_tensor(root_ / sample.folder / tensor.file, convert(value, *tensor.dtype));
    }
    manifest_.samples.push_back(std::move(sample));
  }

  DumpResult finish(Notes notes) {
    std::vector<std::string> without_numbers;
    for (ManifestTensor& tensor : manifest_.tensors) {
      if (tensor.shape) {
        open_varying_sizes(tensor);
      } else {
        without_numbers.push_back(tensor.name);
      }
    }
    std::erase_if(manifest_.tensors,
                  [&](const ManifestTensor& tensor) { return std::ranges::count(without_numbers, tensor.name) > 0; });
    if (manifest_.tensors.empty()) fail("found no tensor of numbers to dump, only {}", list_some(without_numbers));
    transaction_.write(root_ / manifest_file_name, manifest_to_json(manifest_));
    // The files take their places one by one, and the true manifest last.
    require_unchanged_files();
    manifest_.unfinished = true;
    write_file(root_ / manifest_file_name, manifest_to_json(manifest_));
    transaction_.commit();
    if (!without_numbers.empty())
      notes.gap("Not written, as they are not arrays of numbers: {}.", list_some(without_numbers));
    if (!earlier_.empty()) {
      notes.gap("The folder still holds {} of an earlier dump, which the manifest no longer lists.",
                count_of(earlier_.size(), "file"));
    }
    return {(root_ / manifest_file_name).string(), std::ssize(manifest_.samples), std::ssize(manifest_.tensors), bytes_,
            std::move(notes)};
  }

 private:
  void note_earlier_dump(const Manifest& earlier) {
    if (!earlier.model_sha256) return;  // Someone's own manifest, for files that may be hard to make again.
    earlier_.insert(root_ / manifest_file_name);
    for (const ManifestSample& sample : earlier.samples) {
      for (const ManifestTensor& tensor : earlier.tensors) earlier_.insert(root_ / sample.folder / tensor.file);
    }
  }

  void claim(const Path& path) {
    std::error_code ignored;
    if (earlier_.erase(path) == 0 && std::filesystem::exists(path, ignored)) {
      fail("{}: this file is not part of the folder's last dump, and would be overwritten; choose another folder",
           path.string());
    }
  }

  void write_tensor(const Path& path, const Tensor& value) {
    claim(path);
    const bool as_text = format_ == "text";
    const std::string head =
        as_text ? format_text_tensor(value) : (format_ == "npy" ? npy_header(value.dtype(), value.shape()) : "");
    const std::string_view body = as_text ? std::string_view() : value.bytes();
    transaction_.write_parts(path, {head, body});
    bytes_ += std::ssize(head) + std::ssize(body);
  }

  // Gives every sample its own shape where any differ from the first, and the tensor -1 for those sizes.
  void open_varying_sizes(ManifestTensor& tensor) {
    const auto differs = [&](const ManifestSample& sample) { return sample.shapes.contains(tensor.name); };
    if (std::ranges::none_of(manifest_.samples, differs)) return;
    const Shape first = *tensor.shape;
    for (ManifestSample& sample : manifest_.samples) {
      const Shape& shape = sample.shapes.try_emplace(tensor.name, first).first->second;
      if (shape.size() != first.size()) tensor.shape.reset();
      for (size_t axis = 0; tensor.shape && axis < shape.size(); ++axis) {
        if (shape[axis] != first[axis]) (*tensor.shape)[axis] = -1;
      }
    }
  }

  Path root_;
  std::string format_;
  Manifest manifest_;
  std::set<Path> earlier_;  // What the last dump here wrote, and this one has not yet replaced.
  FileTransaction transaction_;
  int64_t bytes_ = 0;
};

}  // namespace

DumpResult dump(const DumpOptions& options, Progress& progress, std::shared_ptr<const SampleSource> samples) {
  if (options.output.empty()) fail("no output folder was given; add -o DIR");
  const Graph file = load_reference(options.model, HybridLayers::as_litert);
  if (!samples) samples = open_samples(file, options.samples);
  const Graph model = with_steady_branches(file, *samples, state_links(file, options.samples));
  const Graph exact = exact_form(model);
  Manifest manifest{.model = Path(options.model).filename().string(),
                    .model_sha256 = model.sha256,
                    .tensors = describe_tensors(model, exact)};
  Notes notes = keep_chosen_tensors(manifest.tensors, options);

  const SampleStream stream = first_samples(samples, samples->size(), state_links(model, options.samples));
  std::vector<std::string> taps;
  for (const ManifestTensor& tensor : manifest.tensors) taps.push_back(tensor.name);
  DumpWriter writer(options, std::move(manifest));
  const Session session(exact, with_state_outputs(taps, stream));
  progress.start("Dumping", stream.indices.size());
  with_threads(options.threads, [&] {
    run_stream(session, stream, [&](size_t position, const TensorMap& values) {
      throw_if_cancelled();
      writer.write_sample(samples->load(stream.indices[position]).name, values);
      progress.advance(1);
    });
  });
  progress.finish();

  notes.add(model.notes);
  notes.add(samples->notes());
  size_t nested = 0;
  for (const Node& node : model.nodes) nested += nested_node_count(node);
  if (nested > 0)
    notes.gap("Not written: the tensors of {} inside If, Loop and Scan bodies.", count_of(nested, "node"));
  return writer.finish(std::move(notes));
}

}  // namespace layerscope
