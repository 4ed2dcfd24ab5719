// How a folder of dumps divides into runs and samples.

#include <algorithm>
#include <map>
#include <set>

#include "backends/dumps/dump_folder.h"
#include "base/error.h"
#include "base/text.h"
#include "files/tensor_file.h"

namespace layerscope {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

// "result" for "Result_12", "" for "3", and nothing for a name that does not end in a number.
std::optional<std::string> numbered_stem(const Path& path) {
  const std::string name = to_lower(path.filename().string());
  if (name.empty() || decimal_digits.find(name.back()) == std::string_view::npos) return std::nullopt;
  return name.substr(0, name.find_last_not_of("0123456789_- ") + 1);
}

// The numbers that end the folders' names. Empty unless they rise, after one stem.
std::vector<int64_t> numbers_of_folders(const std::vector<Path>& folders) {
  std::vector<int64_t> numbers;
  for (const Path& folder : folders) {
    const std::string name = folder.filename().string();
    const std::optional<int64_t> number = parse_int(name.substr(name.find_last_not_of(decimal_digits) + 1));
    if (!number || numbered_stem(folder) != numbered_stem(folders.front())) return {};
    if (!numbers.empty() && *number <= numbers.back()) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

std::set<std::string> names_in(const Path& sample) {
  std::set<std::string> names;
  for (const DumpFile& dump : list_dump_files(sample)) names.insert(dump.tensor.name);
  return names;
}

// Samples hold much the same tensors, which folders made by the slashes in tensors' names seldom do.
bool hold_same_tensors(const std::vector<Path>& samples) {
  const std::set<std::string> first = names_in(samples.front());
  if (samples.size() == 1) return !first.empty();
  const std::set<std::string> second = names_in(samples[1]);
  const auto common = std::ranges::count_if(first, [&](const std::string& name) { return second.contains(name); });
  return common > 0 && 2 * static_cast<size_t>(common) >= std::min(first.size(), second.size());
}

std::vector<Path> folders_named_as_samples(const std::vector<Path>& folders) {
  std::map<std::string, std::vector<Path>> by_stem;
  for (const Path& folder : folders) {
    const std::optional<std::string> stem = numbered_stem(folder);
    if (stem && (stem->empty() || is_among(*stem, "result sample frame image img run batch iter test_data_set"))) {
      by_stem[*stem].push_back(folder);
    }
  }
  std::vector<Path> most;
  for (const auto& [stem, group] : by_stem) {
    if (group.size() > most.size()) most = group;
  }
  return most;
}

}  // namespace

std::vector<Path> find_sample_folders(const Path& root, std::optional<size_t> expected) {
  std::vector<Path> folders;
  std::vector<Path> files;
  for (const Path& entry : list_folder(root)) {
    if (is_folder(entry)) {
      folders.push_back(entry);
    } else if (is_dump_file(entry)) {
      files.push_back(entry);
    }
  }
  if (std::vector<Path> named = folders_named_as_samples(folders); !named.empty()) {
    // Bare numbers are also what the names of a sequential model's tensors begin with.
    const bool bare = numbered_stem(named.front())->empty();
    const bool alone = named.size() == folders.size() && files.empty();
    if (!bare || ((alone || named.size() > 1) && hold_same_tensors(named))) return named;
    if (alone && expected == named.size()) return named;
  }
  if (files.empty() && folders.size() == 1) {
    const std::vector<Path> inner = find_sample_folders(folders.front(), expected);
    if (inner != folders) return inner;
  }
  if (expected == 1 && files.size() != 1) return {root};
  if (files.empty() && folders.size() > 1 && hold_same_tensors(folders)) return folders;
  const auto is_archive = [](const Path& path) { return extension_of(path) == ".npz"; };
  if (folders.empty() && files.size() > 1 && std::ranges::all_of(files, is_archive)) {
    if ((read_npz(files.front()).size() > 1 || expected == files.size()) && hold_same_tensors(files)) return files;
  }
  return {root};
}

bool is_named_as_float(const Path& folder) {
  std::string name = to_lower(folder.filename().string());
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == '-' || c == '.'; }, ' ');
  return std::ranges::any_of(split_words(name), [](std::string_view word) {
    return is_among(word, "float float32 fp32 golden ref reference original");
  });
}

std::vector<Path> find_dump_sets(const Path& root, std::optional<size_t> expected) {
  std::vector<Path> folders = list_folder(root);
  std::erase_if(folders, [](const Path& entry) { return !is_folder(entry); });
  if (!folders_named_as_samples(folders).empty()) return {};
  std::vector<Path> sets;
  for (const Path& folder : folders) {
    std::vector<Path> inner = list_folder(folder);
    std::erase_if(inner, [](const Path& entry) { return !is_folder(entry); });
    const std::vector<Path> samples = folders_named_as_samples(inner);
    // Bare numbers are also what the names of a sequential model's tensors begin with.
    if (!samples.empty() && samples.size() == inner.size() && hold_same_tensors(samples)) sets.push_back(folder);
  }
  // Folders of single files could be samples, unless there is only one or a name says otherwise.
  if (sets.size() < 2 || sets.size() > 4) {
    const bool told = folders.size() > 1 && (expected == 1 || std::ranges::any_of(folders, is_named_as_float));
    sets = told && folders.size() <= 4 && hold_same_tensors(folders) && names_in(folders.front()).size() > 1
               ? folders
               : std::vector<Path>();
  }
  std::ranges::stable_partition(sets, is_named_as_float);
  return sets;
}

std::vector<Path> with_missing_samples(const std::vector<Path>& folders, std::optional<size_t> expected, Notes& notes) {
  const std::vector<int64_t> numbers = numbers_of_folders(folders);
  if (!expected || numbers.empty()) return folders;
  const auto span = static_cast<size_t>(numbers.back() - numbers.front()) + 1;
  if (span == folders.size()) return folders;
  const std::string parent = folder_name(folders.front().parent_path());
  if (numbers.front() > 1 || span > *expected) {
    notes.guess(
        "The sample folders in '{}' skip numbers, and were taken in order. If one is lost, the later ones met the "
        "wrong inputs.",
        parent);
    return folders;
  }
  std::vector<Path> placed;
  std::vector<std::string> missing;
  for (size_t i = 0; i < folders.size(); ++i) {
    while (numbers.front() + std::ssize(placed) < numbers[i]) {
      missing.push_back(std::to_string(numbers.front() + std::ssize(placed)));
      placed.push_back(folders[i].parent_path() / ("missing sample " + missing.back()));
    }
    placed.push_back(folders[i]);
  }
  notes.gap("'{}' has no folder for sample {}; the later ones keep their numbers.", parent, list_some(missing));
  return placed;
}

std::vector<Path> order_sample_folders(const Path& root, std::optional<size_t> expected, Notes& notes) {
  if (const std::vector<Path> sets = find_dump_sets(root, expected); !sets.empty()) {
    std::vector<std::string> names;
    for (const Path& set : sets) names.push_back(set.string());
    fail("{}: found {} sets of dumps. Name the one to inspect, or several in the order of their stages: {}",
         root.string(), sets.size(), join(names, " "));
  }
  std::vector<Path> folders = find_sample_folders(root, expected);
  if (folders.size() == 1) return folders;
  notes.guess("The dumps in '{}' were taken as {}, from '{}' to '{}', in the order of the inputs.", folder_name(root),
              count_of(folders.size(), "sample"), folder_name(folders.front()), folder_name(folders.back()));
  return with_missing_samples(folders, expected, notes);
}

}  // namespace layerscope
