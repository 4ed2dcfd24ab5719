#include "backends/qualcomm/snpe_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/qualcomm/names.h"
#include "backends/qualcomm/sdk_tools.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope::qualcomm {
namespace {

constexpr size_t batch_bytes = size_t{256} << 20;
constexpr size_t largest_batch = 16;

std::optional<size_t> fixed_count(const NetTensor* tensor) {
  if (tensor == nullptr || !tensor->shape || !is_fixed(*tensor->shape)) return std::nullopt;
  return static_cast<size_t>(element_count(*tensor->shape));
}

size_t dump_bytes(const Network& network) {
  size_t bytes = 1;
  for (const NetTensor* tensor : network.activations()) bytes += fixed_count(tensor).value_or(0) * sizeof(float);
  return bytes;
}

std::string folder_of_dump(const std::string& tensor) {
  const std::string file = Path(tensor + ".raw").relative_path().string();
  if (!stays_inside(file))
    fail("the tensor name '{}' would make snpe-net-run write outside its folder; rename it", tensor);
  return Path(file).parent_path().string();
}

Tensor in_native_type(const Tensor& real, const NetTensor& tensor) {
  if (tensor.encoding && tensor.encoding->is_affine()) return quantize(real, *tensor.encoding);
  return convert(real, tensor.dtype.value_or(DType::f32));
}

// The folders, inside a result, of the files that the runner says it could not write.
std::set<std::string> unwritten_folders(const ProcessResult& result) {
  std::set<std::string> folders;
  const std::string said = result.out + "\n" + result.err;
  for (const std::string_view line : split_lines(said)) {
    const size_t sample = line.find("/Result_", line.find("Failed to write data to"));
    const size_t name = sample == std::string_view::npos ? sample : line.find('/', sample + 1);
    if (name != std::string_view::npos) folders.insert(folder_of_dump(std::string(trim(line.substr(name)))));
  }
  return folders;
}

// A file whose name only resembles a tensor's stands for it if the tensor has no file of its own.
std::string tensor_of_file(const std::string& stem, const Path& folder, const NameIndex& names) {
  const std::string name = names.find(stem).value_or(stem);
  const Path own_file = Path(name + ".raw").relative_path();
  return own_file == Path(stem + ".raw") || !std::filesystem::exists(folder / own_file) ? name : stem;
}

// Copied into memory, as the files go at once. Part of a value at a file's end counts as missing.
TensorMap read_result(const Path& folder, const Network& network, const NameIndex& names) {
  TensorMap files;
  if (!std::filesystem::is_directory(folder)) return files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file() || entry.path().extension() != ".raw") continue;
    const std::string stem = entry.path().lexically_relative(folder).replace_extension().string();
    const std::string name = tensor_of_file(stem, folder, names);
    const MappedFile file(entry.path());
    const size_t count = file.bytes().size() / sizeof(float);
    const NetTensor* tensor = network.find(name);
    const Shape flat = {static_cast<int64_t>(count)};
    const Shape shape = fixed_count(tensor) == count ? tensor->shape.value_or(flat) : flat;
    files[name] = Tensor::from_bytes(DType::f32, shape, file.bytes().substr(0, count * sizeof(float)));
  }
  return files;
}

}  // namespace

SnpeRunner::SnpeRunner(std::shared_ptr<const DlcModel> model, std::shared_ptr<Transport> transport,
                       RunnerOptions options)
    : model_(std::move(model)), options_(std::move(options)), folder_(std::move(transport), options_.device) {
  for (const NetTensor* tensor : model_->network().activations()) subfolders_.insert(folder_of_dump(tensor->name));
}

size_t SnpeRunner::batch_size() const {
  return options_.batch_size.value_or(
      std::clamp<size_t>(batch_bytes / dump_bytes(model_->network()), 1, largest_batch));
}

RunOutcome SnpeRunner::run(const std::vector<InputLink>& links, std::span<const Sample> samples, bool every_layer) {
  RunOutcome outcome;
  const TempFolder pulled;
  bool ended_well = false;
  try {
    std::vector<std::string> mode = {"--userbuffer_float", "--userbuffer_floatN_output", "32"};
    if (every_layer) mode.emplace_back("--debug");
    send_inputs(links, samples, false);
    const ProcessResult result = execute(mode, samples.size());
    if (!result.ok()) outcome.failure = explain(result);
    folder_.pull("run/output", pulled.path() / "output");
    ended_well = result.ok();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::device) throw;
    // A copy that broke off may have cut any file short.
    return {.failure = outcome.failure.value_or(error.what())};
  }

  NameIndex names;
  for (const NetTensor* tensor : model_->network().activations()) names.add(tensor->name);
  for (size_t i = 0; i < samples.size(); ++i) {
    outcome.samples.push_back(
        read_result(pulled.path() / fmt::format("output/Result_{}", i), model_->network(), names));
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    // Until one whole sample has been seen, only a later one shows that a failed run got past this one.
    const bool was_passed = ended_well || (i + 1 < samples.size() && !outcome.samples[i + 1].empty());
    const bool can_tell = was_passed || whole_files_.contains(every_layer);
    const auto flaw = can_tell ? incomplete_file(outcome.samples[i], every_layer) : "";
    if (!flaw) continue;
    if (ended_well) {
      outcome.failure = fmt::format("snpe-net-run on {} reported success, but {} for sample '{}'; is its disk full?",
                                    device(), *flaw, samples[i].name);
    }
    outcome.samples.resize(i);
    break;
  }
  return outcome;
}

Profile SnpeRunner::time(const std::vector<InputLink>& links, const SampleSource& samples, size_t count,
                         Progress& progress) {
  Profile profile;
  progress.start("Timing on " + device(), count);
  for (size_t first = 0; first < count; first += batch_size()) {
    std::vector<Sample> batch = {samples.load(first)};
    for (size_t i = first; i < std::min(count, first + batch_size()); ++i) batch.push_back(samples.load(i));
    send_inputs(links, batch, true);
    const ProcessResult result =
        execute({"--userbuffer_auto", "--use_native_input_files", "--use_native_output_files"}, batch.size());
    if (!result.ok()) fail_device("{}", explain(result));
    const TempFolder pulled;
    folder_.pull("run/output/SNPEDiag_0.log", pulled.path() / "diag.log");
    Profile part = view_snpe_log(pulled.path() / "diag.log");
    part.drop_cold_run();
    profile.append(part);
    profile.notes = part.notes;
    progress.advance(batch.size() - 1);
  }
  progress.finish();
  return profile;
}

// Files get plain names of their own, so nothing that the user or the model names reaches the device's shell.
void SnpeRunner::send_inputs(const std::vector<InputLink>& links, std::span<const Sample> samples, bool native) {
  const TempFolder staging;
  const bool can_name = std::ranges::all_of(links, [](const InputLink& link) {
    return split_words(link.device.name).size() == 1 && link.device.name.find_first_of("#%") != 0;
  });
  std::string list;
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    std::vector<std::string> entries;
    for (const InputLink& link : links) {
      const Tensor real = to_device_layout(link, samples[sample].inputs.at(link.reference));
      const std::string file = fmt::format("run/input_{}_{}.raw", sample, entries.size());
      write_file(staging.path() / file, (native ? in_native_type(real, link.device) : real).bytes());
      entries.push_back(can_name ? link.device.name + ":=" + file : file);
    }
    list += join(entries, " ") + "\n";
  }
  write_file(staging.path() / "run/input_list.txt", list);
  if (!has_model_) folder_.push(model_->file(), "model.dlc");
  has_model_ = true;
  folder_.remove("run");
  folder_.push(staging.path() / "run", "run");
}

// The runner can fail to make the folders that slashes in names call for, so they are made first. It may also write
// tensors that the DLC does not list; then its complaint names the folder.
ProcessResult SnpeRunner::execute(const std::vector<std::string>& mode, size_t results) {
  std::vector<std::string> argv = {"snpe-net-run",       "--container",  "model.dlc", "--input_list",
                                   "run/input_list.txt", "--output_dir", "run/output"};
  if (options_.runtime != "cpu") argv.push_back("--use_" + options_.runtime);
  const auto sets_profile = [](const std::string& argument) { return argument.starts_with("--perf_profile"); };
  if (std::ranges::none_of(options_.arguments, sets_profile)) argv.insert(argv.end(), {"--perf_profile", "balanced"});
  argv.insert(argv.end(), mode.begin(), mode.end());
  argv.insert(argv.end(), options_.arguments.begin(), options_.arguments.end());
  while (true) {
    std::vector<std::string> folders;
    for (size_t result = 0; result < results; ++result) {
      for (const std::string& name : subfolders_)
        folders.push_back(fmt::format("run/output/Result_{}/{}", result, name));
    }
    folder_.make_folders(folders);
    ProcessResult result = folder_.run(argv);
    const size_t known = subfolders_.size();
    if (!result.ok()) subfolders_.merge(unwritten_folders(result));
    if (subfolders_.size() == known) return result;
    folder_.remove("run/output");
  }
}

std::string SnpeRunner::explain(const ProcessResult& result) {
  constexpr int not_found_status = 127;
  constexpr double megabyte = 1 << 20;
  std::string message = failure_message(result, "snpe-net-run on " + device());
  if (result.timed_out) return message + "\nIf it needs longer, raise --device-timeout or lower --device-batch.";
  if (result.status == not_found_status) {
    return message + "\nSay where the SDK is on the device with --device-env PATH=... and LD_LIBRARY_PATH=...";
  }
  const size_t needed = dump_bytes(model_->network());
  const std::optional<uint64_t> free = folder_.free_bytes();
  if (!free || *free >= needed) return message;
  return fmt::format("{}\nThe device has {:.1f} MB free and one sample needs {:.1f}; try another --device-folder.",
                     message, static_cast<double>(*free) / megabyte, static_cast<double>(needed) / megabyte);
}

// The first good sample sets the standard. A file that never had its declared size is for the comparison to report.
std::optional<std::string> SnpeRunner::incomplete_file(const TensorMap& files, bool every_layer) {
  const Network& network = model_->network();
  if (files.empty()) return "it wrote nothing";
  if (!whole_files_.contains(every_layer)) {
    std::set<std::string> whole;
    for (const auto& [name, values] : files) {
      const std::optional<size_t> count = fixed_count(network.find(name));
      if (count == values.size()) whole.insert(name);
      if (count > 0 && values.size() == 0) return fmt::format("'{}' is empty", name);
    }
    whole_files_[every_layer] = whole;
  }
  for (const std::string& name : whole_files_[every_layer]) {
    if (!files.contains(name)) return fmt::format("'{}' is missing", name);
    if (files.at(name).size() != fixed_count(network.find(name))) return fmt::format("'{}' has the wrong size", name);
  }
  return std::nullopt;
}

}  // namespace layerscope::qualcomm
