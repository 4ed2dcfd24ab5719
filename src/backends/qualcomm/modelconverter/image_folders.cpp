#include "backends/qualcomm/modelconverter/image_folders.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "device/fetch.h"
#include "samples/samples.h"

namespace layerscope::qualcomm {
namespace {

// In plain order, where "10" comes before "2", so that a subset is the one that modelconverter takes.
std::vector<Path> input_files_in(const Path& folder) {
  std::vector<Path> files = list_folder(std::filesystem::absolute(folder));
  std::erase_if(files, [](const Path& file) {
    const std::string extension = extension_of(file);
    return extension != ".png" && extension != ".jpg" && extension != ".jpeg" && extension != ".npy";
  });
  if (files.empty()) fail("{} holds no .png, .jpg, .jpeg or .npy file; subfolders are not searched", folder.string());
  std::ranges::sort(files, {}, [](const Path& file) { return file.string(); });
  return files;
}

}  // namespace

ImageFolders::ImageFolders(const std::vector<std::string>& words, std::optional<int64_t> subset, Progress& progress) {
  if (subset && *subset < 1) fail("--image-subset is {}; expected 1 or more", *subset);
  if (words.empty() || (words.size() > 1 && words.size() % 2 != 0)) {
    fail("--image-dirs has {}; expected DIR, or NAME DIR for each input", count_of(words.size(), "value"));
  }
  for (size_t i = words.size() == 1 ? 0 : 1; i < words.size(); i += 2) {
    std::vector<Path> files = input_files_in(fetch_folder(words[i], downloads_.path() / std::to_string(i), progress));
    if (subset && std::ssize(files) > *subset) files.resize(static_cast<size_t>(*subset));
    if (!files_.empty() && files.size() != files_.front().second.size()) {
      fail("{} has {} and {} has {}; each input needs as many", words[1],
           count_of(files_.front().second.size(), "file"), words[i], files.size());
    }
    files_.emplace_back(i == 0 ? "" : words[i - 1], std::move(files));
  }
}

std::shared_ptr<const SampleSource> ImageFolders::samples_for(const Graph& model) const {
  std::vector<std::string> inputs(model.inputs.size());
  std::ranges::transform(model.inputs, inputs.begin(), &ValueInfo::name);
  SampleOptions options{.image = {.interpolation = "bicubic", .channel_order = "bgr"}};
  for (const auto& [given, files] : files_) {
    const std::string name = inputs.size() == 1 ? inputs.front() : given;
    if (model.find_input(name) == nullptr || files_.size() != inputs.size()) {
      fail("--image-dirs needs NAME DIR for each of the model's inputs: {}", list_some(inputs, inputs.size()));
    }
    for (const Path& file : files) options.inputs.push_back(name + "=" + file.string());
  }
  return open_samples(model, options);
}

}  // namespace layerscope::qualcomm
