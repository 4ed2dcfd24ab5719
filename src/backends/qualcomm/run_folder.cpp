#include "backends/qualcomm/run_folder.h"

#include <algorithm>
#include <set>

#include "backends/dumps/dump_folder.h"
#include "backends/qualcomm/layers.h"
#include "backends/qualcomm/names.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

constexpr std::string_view result_prefix = "Result_";

class RecordedRun : public DumpTarget {
 public:
  RecordedRun(TargetInfo info, std::vector<Path> folders, std::vector<DumpFile> files, Network network, Profile profile)
      : DumpTarget(std::move(info), std::move(folders), std::move(files)),
        network_(std::move(network)),
        profile_(std::move(profile)) {
    info_.kind = "qualcomm";
    info_.notes.add(network_.notes);
    if (!profile_.layers.empty() && network_.command.find("--debug") != std::string::npos) {
      profile_.notes.gap("The run used --debug, which can change the graph; time a plain run as well.");
    }
  }

  Deployment deployment(const DeploymentRequest& request) override {
    return describe_layers(network_, profile_, request);
  }

 private:
  Network network_;
  Profile profile_;
};

std::vector<Path> result_folders_in(const Path& folder) {
  constexpr int64_t most_results = 1'000'000;
  std::vector<Path> results;
  for (const Path& entry : list_folder(folder)) {
    const std::string name = entry.filename().string();
    const auto number = name.starts_with(result_prefix) ? parse_int(name.substr(result_prefix.size())) : std::nullopt;
    if (!number || *number < 0 || *number >= most_results || !std::filesystem::is_directory(entry)) continue;
    while (std::cmp_less_equal(results.size(), *number)) {
      results.push_back(folder / (std::string(result_prefix) + std::to_string(results.size())));
    }
    results[static_cast<size_t>(*number)] = entry;
  }
  return results;
}

// Runners mark codes with "_native", and people mark the other kind with "_float".
std::string without_type_mark(const std::string& name) {
  return name.ends_with("_native") || name.ends_with("_float") ? name.substr(0, name.rfind('_')) : name;
}

// Files are float32 unless native ones were asked for, and not every runner marks those.
std::optional<DType> stored_type(const NetTensor& tensor, const DumpFile& dump, const std::vector<Path>& folders) {
  if (extension_of(dump.file) != ".raw") return dump.tensor.dtype;
  if (dump.tensor.name.ends_with("_native") && !tensor.name.ends_with("_native")) return tensor.dtype;
  if (tensor.dtype == DType::f32) return DType::f32;
  if (!tensor.shape || !is_fixed(*tensor.shape)) return std::nullopt;
  const auto count = static_cast<size_t>(element_count(*tensor.shape));
  const size_t native_width = tensor.dtype ? element_size(*tensor.dtype) : 0;
  for (const Path& folder : folders) {
    std::error_code missing;
    const size_t bytes = std::filesystem::file_size(folder / dump.file, missing);
    if (missing) continue;
    // A 32-bit integer may be stored either way; its values will tell.
    if (bytes == count * sizeof(float)) return native_width == sizeof(float) ? std::nullopt : std::optional(DType::f32);
    if (bytes == count * native_width) return tensor.dtype;
  }
  return std::nullopt;
}

// Gives each file what the network knows of its tensor, and puts the files in execution order.
void describe_dumps(std::vector<DumpFile>& dumps, const Network& network, const std::vector<Path>& folders) {
  NameIndex index;
  std::map<std::string, size_t> order;
  for (const NetTensor* tensor : network.activations()) {
    index.add(tensor->name);
    order.emplace(tensor->name, order.size());
  }
  std::set<std::string> taken;
  for (const DumpFile& dump : dumps) taken.insert(dump.tensor.name);
  for (DumpFile& dump : dumps) {
    const std::string file_name = dump.tensor.name;
    std::optional<std::string> name = index.find(file_name);
    if (!name) name = index.find(without_type_mark(file_name));
    if (!name) continue;
    const NetTensor& tensor = *network.find(*name);
    dump.tensor = as_target_tensor(tensor, stored_type(tensor, dump, folders));
    if (*name == file_name || taken.insert(*name).second) continue;
    dump.tensor.aliases.insert(dump.tensor.aliases.begin(), *name);
    dump.tensor.name = file_name;
  }
  std::ranges::stable_sort(dumps, {}, [&](const DumpFile& dump) {
    return order.contains(dump.tensor.name) ? order[dump.tensor.name] : order.size();
  });
}

}  // namespace

std::vector<Path> find_result_folders(const Path& root) {
  std::vector<Path> found = result_folders_in(root);
  if (!found.empty()) return found;
  for (const Path& entry : list_folder(root)) {
    if (!std::filesystem::is_directory(entry)) continue;
    const std::vector<Path> inner = result_folders_in(entry);
    if (!inner.empty() && !found.empty()) {
      fail("{} holds several runs, such as {} and {}; name one of them", root.string(),
           found.front().parent_path().filename().string(), entry.filename().string());
    }
    if (!inner.empty()) found = inner;
  }
  return found;
}

std::vector<MetadataFile> find_run_metadata(const Path& root) {
  std::vector<MetadataFile> files = find_metadata(root);
  const std::vector<Path> results = find_result_folders(root);
  if (!results.empty() && !std::filesystem::equivalent(results.front().parent_path(), root)) {
    std::ranges::move(find_metadata(results.front().parent_path()), std::back_inserter(files));
  }
  return files;
}

std::shared_ptr<Target> open_run_folder(const Path& root, const std::vector<MetadataFile>& metadata,
                                        std::optional<size_t> expected) {
  TargetInfo info{.name = folder_name(root), .path = root.string()};
  std::vector<Path> folders = find_result_folders(root);
  std::vector<std::string> missing;
  for (const Path& folder : folders) {
    if (!std::filesystem::exists(folder)) missing.push_back(folder_name(folder));
  }
  if (!missing.empty()) info.notes.gap("The run has no {}; the later results keep their numbers.", list_some(missing));
  if (folders.empty()) folders = order_sample_folders(root, expected, info.notes);
  std::vector<DumpFile> dumps = list_dump_files(folders);
  std::erase_if(dumps, [&](const DumpFile& dump) { return kind_of_file(folders.back() / dump.file).has_value(); });
  std::vector<std::string> dumped(dumps.size());
  std::ranges::transform(dumps, dumped.begin(),
                         [](const DumpFile& dump) { return without_type_mark(dump.tensor.name); });
  Network network = load_network(metadata, {}, dumped);
  describe_dumps(dumps, network, folders);
  return std::make_shared<RecordedRun>(std::move(info), std::move(folders), std::move(dumps), std::move(network),
                                       load_profile(metadata));
}

std::shared_ptr<Target> open_description(TargetInfo info, Network network, Profile profile) {
  return std::make_shared<RecordedRun>(std::move(info), std::vector<Path>{}, std::vector<DumpFile>{},
                                       std::move(network), std::move(profile));
}

}  // namespace layerscope::qualcomm
