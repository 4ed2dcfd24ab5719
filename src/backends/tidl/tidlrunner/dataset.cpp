#include <algorithm>
#include <array>
#include <bit>
#include <random>

#include "backends/tidl/tidlrunner/config.h"
#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

// Seeds a Mersenne Twister as Python's `random.seed(key)` does: the generator's authors' array seeding, with one word.
struct PythonSeed {
  using result_type = uint32_t;
  uint32_t key;

  template <typename Iterator>
  void generate(Iterator begin, Iterator /*end*/) const {
    constexpr uint32_t size = std::mt19937::state_size;
    std::array<uint32_t, size> state = {19650218};
    const auto mixed = [&](uint32_t at, uint32_t factor) { return (state[at - 1] ^ (state[at - 1] >> 30)) * factor; };
    for (uint32_t at = 1; at < size; ++at) state[at] = mixed(at, 1812433253) + at;
    uint32_t at = 1;
    for (uint32_t step = 0; step < 2 * size - 1; ++step) {
      state[at] = step < size ? (state[at] ^ mixed(at, 1664525)) + key : (state[at] ^ mixed(at, 1566083941)) - at;
      if (++at == size) {
        state[0] = state[size - 1];
        at = 1;
      }
    }
    state[0] = 0x80000000;
    std::ranges::copy(state, begin);
  }
};

void shuffle_as_python(std::vector<Path>& files, int64_t seed) {
  PythonSeed seeder{static_cast<uint32_t>(seed)};
  std::mt19937 generator(seeder);
  for (size_t count = files.size(); count > 1; --count) {
    size_t drawn = count;
    while (drawn >= count) drawn = generator() >> (32 - std::bit_width(count));
    std::swap(files[count - 1], files[drawn]);
  }
}

bool is_media_file(const Path& file) {
  constexpr std::array extensions = {".png", ".jpg", ".jpeg", ".wav", ".flac"};
  return std::ranges::count(extensions, extension_of(file)) > 0 && !file.filename().string().starts_with('.');
}

// Unsorted, as Python's os.listdir gives them.
std::vector<Path> entries_in_disk_order(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    entries.push_back(at->path());
  }
  return entries;
}

// The folder's own files, or else those of its subfolders, which are classes.
std::vector<Path> files_of_image_loader(const Path& folder) {
  std::vector<Path> files;
  const std::vector<Path> entries = entries_in_disk_order(folder);
  std::ranges::copy_if(entries, std::back_inserter(files), is_media_file);
  if (!files.empty()) return files;
  for (const Path& entry : entries)
    std::ranges::copy_if(entries_in_disk_order(entry), std::back_inserter(files), is_media_file);
  return files;
}

std::vector<Path> files_in_label_list(const Dataset& dataset) {
  std::vector<Path> files;
  const std::string text = read_text(dataset.label_path);
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string_view> words = split_words(line);
    if (!words.empty() && is_media_file(words[0])) files.push_back(Path(dataset.path) / words[0]);
  }
  return files;
}

std::vector<Path> files_of_urban_sound(const Dataset& dataset, const Path& table) {
  const std::vector<std::vector<std::string>> rows = parse_csv(read_text(table));
  const auto column = [&](const char* heading) {
    if (rows.empty() || std::ranges::count(rows[0], heading) == 0)
      fail("{}: found no column '{}'", table.string(), heading);
    return static_cast<size_t>(std::ranges::find(rows[0], heading) - rows[0].begin());
  };
  const size_t name = column("slice_file_name");
  const size_t fold = column("fold");
  std::vector<Path> files;
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].size() <= std::max(name, fold)) continue;
    if (dataset.folds.empty() || std::ranges::count(dataset.folds, parse_int(rows[i][fold]).value_or(-1)) > 0) {
      files.push_back(Path(dataset.path) / "audio" / ("fold" + rows[i][fold]) / rows[i][name]);
    }
  }
  return files;
}

// Sorted, from the part of a well-known layout that holds the inputs and not the labels.
std::vector<Path> files_of_other_loaders(const Dataset& dataset) {
  const Path root = dataset.path;
  const auto split_or = [&](const char* usual) { return dataset.split.empty() ? usual : dataset.split; };
  for (const Path& folder : {root / split_or("test") / "noisy", root / "noisy", root / split_or("val2017"),
                             root / split_or("val"), root / "images", root}) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(folder, ignored)) continue;
    std::vector<Path> files;
    std::ranges::copy_if(list_tree(folder), std::back_inserter(files), is_media_file);
    std::ranges::sort(files, {}, [](const Path& file) { return file.string(); });
    if (!files.empty()) return files;
  }
  return {};
}

}  // namespace

std::vector<std::string> dataset_files(const Dataset& dataset, Purpose purpose, size_t most) {
  const Path root = dataset.path;
  std::error_code ignored;
  if (!std::filesystem::exists(root, ignored)) {
    fail("{}: no such data set. Download it, or name a folder of images or WAV files with --data_path", dataset.path);
  }
  if (!std::filesystem::is_directory(root, ignored)) return {dataset.path};

  std::vector<Path> files;
  int64_t usual_seed = 1;
  if (const Path table = root / "metadata" / "UrbanSound8K.csv"; std::filesystem::exists(table, ignored)) {
    files = files_of_urban_sound(dataset, table);
  } else if (dataset.label_path.ends_with(".txt")) {
    files = files_in_label_list(dataset);
  } else if (dataset.loader == "image_files_dataloader" || dataset.loader == "image_classification_dataloader") {
    files = files_of_image_loader(root);
  } else {
    files = files_of_other_loaders(dataset);
    usual_seed = 0;
  }
  // Arrays are not among TI's formats, but `inspect` reads a folder of them.
  if (files.empty()) return {dataset.path};
  if (const int64_t seed = dataset.shuffle_seed.value_or(usual_seed); seed != 0 && purpose == Purpose::calibration)
    shuffle_as_python(files, seed);
  files.resize(std::min(files.size(), most));
  return {files.begin(), files.end()};
}

}  // namespace layerscope::tidl
