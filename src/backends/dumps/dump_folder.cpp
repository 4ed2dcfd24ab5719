#include "backends/dumps/dump_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "files/image.h"
#include "files/tensor_file.h"
#include "formats/onnx/onnx_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

namespace fs = std::filesystem;

constexpr size_t samples_listed = 4;

bool is_text_extension(const std::string& extension) { return is_among(extension, ".txt .csv .tsv"); }

// Tells a text dump from a log or an input list: at its start, most lines or nearly all words are numbers.
bool holds_numbers(const Path& path) {
  constexpr size_t head_bytes = 4096;
  constexpr size_t numbers_per_word = 4;
  std::string head = to_lower(decode_text(read_head(path, head_bytes)));
  std::ranges::replace_if(
      head, [](char c) { return std::string_view(",;[]()").find(c) != std::string_view::npos; }, ' ');
  size_t numeric_lines = 0;
  size_t other_lines = 0;
  size_t numbers = 0;
  size_t words = 0;
  for (const std::string_view whole : split_lines(head)) {
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with('%') || line.starts_with("//")) continue;
    ++(line.find_first_not_of("0123456789+-.e \tnaif") == std::string_view::npos ? numeric_lines : other_lines);
    for (const std::string_view word : split_words(line)) ++(parse_double(word) ? numbers : words);
  }
  return (numeric_lines > 0 && numeric_lines >= other_lines) || numbers > numbers_per_word * words;
}

// Some tools write text under an extension that others use for bytes.
bool is_text_dump(const Path& path) {
  const std::string extension = extension_of(path);
  if (is_text_extension(extension)) return true;
  std::error_code ignored;
  if (extension != ".tensor" || !fs::is_regular_file(path, ignored)) return false;
  const std::string head = read_head(path, 256);
  return !head.empty() && head.find_first_not_of("0123456789+-.eE \t\r\nnaif") == std::string::npos;
}

bool names_float_model(const std::string& heading) {
  return is_among(heading, "ground_truth golden reference expected float");
}

// The cells of the last line above the numbers that names a column as the float model's.
std::vector<std::string> headings_beside_truth(const Path& path) {
  const std::string head = to_lower(decode_text(read_head(path, 1024)));
  std::vector<std::string> found;
  for (const std::string_view line : split_lines(head)) {
    const std::string unquoted = replace_all(replace_all(replace_all(line, "\"", ""), ";", ","), "\t", ",");
    std::vector<std::string> cells;
    for (const std::string_view cell : split(unquoted, ',')) {
      if (!trim(cell).empty()) cells.push_back(replace_all(trim(cell), " ", "_"));
    }
    const bool is_table = cells.size() > 1 || cells == std::vector<std::string>{"ground_truth"};
    if (is_table && std::ranges::count_if(cells, names_float_model) == 1) found = cells;
  }
  return found;
}

// A table of two columns, one of them the float model's, holds the target's values in the other.
Tensor read_text_dump(const Path& path) {
  Tensor numbers = read_text_tensor(path);
  const std::vector<std::string> headings = headings_beside_truth(path);
  if (headings.empty()) return numbers;
  if (numbers.size() % 2 != 0 || headings.size() != 2) {
    fail("{}: found the columns '{}', expected one column of values, or the reference's beside the target's",
         path.string(), join(headings, ", "));
  }
  const std::vector<double> both = to_doubles(numbers);
  std::vector<double> column;
  for (size_t i = names_float_model(headings[0]) ? 1 : 0; i < both.size(); i += 2) column.push_back(both[i]);
  return Tensor::from({std::ssize(column)}, column);
}

bool may_hold_tensor(const Path& path) {
  const std::string extension = extension_of(path);
  if (is_text_extension(extension)) return holds_numbers(path);
  return !is_image_extension(extension) && !is_among(extension,
                                                     ".json .yaml .yml .xml .html .svg .md .log .ini .cfg .py .sh "
                                                     ".onnx .tflite .dlc .hbm .so .wav .pdf .zip .gz .tar");
}

// Tensors' names hold dots too, so only a known extension is removed.
std::string name_of_dump(const Path& relative) {
  const bool known = is_among(extension_of(relative), ".npy .npz .pb .raw .bin .dat .data .txt .csv .tsv .tensor .out");
  return (known ? Path(relative).replace_extension() : relative).generic_string();
}

void make_names_unique(std::vector<DumpFile>& dumps) {
  std::set<std::string> taken;
  for (DumpFile& dump : dumps) {
    if (taken.insert(dump.tensor.name).second) continue;
    dump.tensor.aliases.push_back(dump.tensor.name);
    dump.tensor.name = dump.member.empty() ? dump.file : dump.file + ":" + dump.member;
    while (!taken.insert(dump.tensor.name).second) dump.tensor.name += '~';
  }
}

void describe_file(const Path& path, const std::string& relative, std::vector<DumpFile>& dumps) {
  const std::string extension = extension_of(path);
  if (extension == ".npz") {
    const TensorMap arrays = read_npz(path);
    for (const auto& [member, array] : arrays) {
      DumpFile dump{.tensor = {.name = member, .dtype = array.dtype()}, .file = relative, .member = member};
      if (arrays.size() == 1 && !relative.empty())
        dump.tensor.aliases = {std::exchange(dump.tensor.name, name_of_dump(relative))};
      dumps.push_back(std::move(dump));
    }
    return;
  }
  dumps.push_back({.tensor = {.name = name_of_dump(relative)}, .file = relative});
}

// The tensor in its declared shape, where one size may be open; as it is if it does not fit.
Tensor in_declared_shape(const Tensor& flat, Shape shape) {
  if (std::ranges::count(shape, -1) == 1) {
    int64_t& open = *std::ranges::find(shape, -1);
    open = 1;
    open = static_cast<int64_t>(flat.size()) / std::max<int64_t>(element_count(shape), 1);
  }
  return is_fixed(shape) && std::cmp_equal(element_count(shape), flat.size()) ? flat.reshaped(shape) : flat;
}

// Converting would round real values, or wrap codes of another type, without a word.
Tensor in_declared_type(const Tensor& numbers, DType dtype, const Path& path) {
  Tensor converted = convert(numbers, dtype);
  if (!is_integer(dtype)) return converted;
  const std::vector<double> written = to_doubles(numbers);
  const std::vector<double> kept = to_doubles(converted);
  if (const auto misfit = std::ranges::mismatch(written, kept).in1; misfit != written.end()) {
    fail("{}: found {}, expected codes of its stated type, {}; for real values, state float32", path.string(), *misfit,
         to_string(dtype));
  }
  return converted;
}

Tensor read_headerless(const Path& path, const TargetTensor& declared) {
  Tensor flat;
  if (is_text_dump(path)) {
    std::error_code ignored;
    flat = fs::file_size(path, ignored) == 0 ? Tensor::zeros(DType::f64, {0}) : read_text_dump(path);
    if (declared.dtype) flat = in_declared_type(flat, *declared.dtype, path);
  } else {
    flat = read_raw(path, declared.dtype.value_or(DType::u8));
    if (!declared.dtype) return flat;
  }
  return declared.shape ? in_declared_shape(flat, *declared.shape) : flat;
}

Path path_of(const Path& sample_folder, const DumpFile& dump) {
  return dump.file.empty() ? sample_folder : sample_folder / dump.file;
}

bool is_present(const Path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_dump_file(const Path& path) { return is_present(path) && may_hold_tensor(path); }

std::vector<DumpFile> list_dump_files(const Path& sample_folder) {
  std::vector<DumpFile> dumps;
  if (!is_folder(sample_folder)) {
    describe_file(sample_folder, "", dumps);
  } else {
    for (const Path& path : list_tree(sample_folder)) {
      if (may_hold_tensor(path)) describe_file(path, path.lexically_relative(sample_folder).generic_string(), dumps);
    }
  }
  std::ranges::stable_sort(dumps, [](const DumpFile& a, const DumpFile& b) {
    return a.file == b.file ? natural_less(a.member, b.member) : natural_less(a.file, b.file);
  });
  make_names_unique(dumps);
  return dumps;
}

std::vector<DumpFile> list_dump_files(const std::vector<Path>& sample_folders) {
  std::vector<DumpFile> dumps;
  std::set<std::pair<std::string, std::string>> seen;
  size_t listed = 0;
  for (const Path& folder : sample_folders) {
    if (!is_folder(folder) && !is_present(folder)) continue;
    if (++listed > samples_listed) break;
    for (DumpFile& dump : list_dump_files(folder)) {
      if (seen.emplace(dump.file, dump.member).second) dumps.push_back(std::move(dump));
    }
  }
  std::ranges::stable_sort(dumps, natural_less, &DumpFile::file);
  make_names_unique(dumps);
  return dumps;
}

std::optional<Tensor> read_dump(const Path& sample_folder, const DumpFile& dump) {
  const Path path = path_of(sample_folder, dump);
  if (!is_present(path)) return std::nullopt;
  const std::string extension = extension_of(path);
  if (extension == ".npy") return read_npy(path);
  if (extension == ".pb") return parse_tensor_pb(MappedFile(path).bytes(), path.string()).tensor.clone();
  if (extension != ".npz") return read_headerless(path, dump.tensor);
  const TensorMap arrays = read_npz(path);
  const auto found = arrays.find(dump.member.empty() ? dump.tensor.name : dump.member);
  return found == arrays.end() ? std::nullopt : std::optional(found->second);
}

bool has_typed_header(const DumpFile& dump) { return is_among(extension_of(dump.file), ".npy .npz .pb"); }

void learn_type(const std::vector<Path>& sample_folders, DumpFile& dump) {
  if (dump.tensor.dtype) return;
  if (std::ranges::any_of(std::span(sample_folders).first(std::min(sample_folders.size(), samples_listed)),
                          [&](const Path& folder) { return is_text_dump(path_of(folder, dump)); }))
    dump.tensor.dtype = DType::f64;
  if (!has_typed_header(dump)) return;
  for (const Path& folder : sample_folders) {
    if (const std::optional<Tensor> value = read_dump(folder, dump)) {
      dump.tensor.dtype = value->dtype();
      return;
    }
  }
}

DumpTarget::DumpTarget(TargetInfo info, std::vector<Path> sample_folders, std::vector<DumpFile> files)
    : info_(std::move(info)),
      sample_folders_(std::move(sample_folders)),
      files_(std::move(files)),
      selected_(files_.size(), true) {
  info_.tensors.clear();
  for (DumpFile& dump : files_) {
    learn_type(sample_folders_, dump);
    info_.tensors.push_back(dump.tensor);
  }
  if (!files_.empty()) info_.sample_count = sample_folders_.size();
  info_.concurrent = true;
  info_.takes_inputs = false;
}

void DumpTarget::select(const std::vector<std::string>& tensors) {
  const std::set<std::string> wanted(tensors.begin(), tensors.end());
  for (size_t i = 0; i < files_.size(); ++i) selected_[i] = wanted.contains(files_[i].tensor.name);
}

std::vector<TensorMap> DumpTarget::run(std::span<const Sample> samples) {
  std::vector<TensorMap> results;
  for (const Sample& sample : samples) {
    TensorMap& values = results.emplace_back();
    if (sample.index >= sample_folders_.size()) continue;
    const Path& folder = sample_folders_[sample.index];
    std::map<Path, TensorMap> archives;  // Each is unpacked once.
    for (size_t i = 0; i < files_.size(); ++i) {
      const DumpFile& dump = files_[i];
      if (!selected_[i]) continue;
      if (dump.member.empty()) {
        if (std::optional<Tensor> value = read_dump(folder, dump)) values[dump.tensor.name] = std::move(*value);
      } else if (const Path path = path_of(folder, dump); is_present(path)) {
        const auto [archive, is_new] = archives.try_emplace(path);
        if (is_new) archive->second = read_npz(path);
        if (archive->second.contains(dump.member)) values[dump.tensor.name] = archive->second.at(dump.member);
      }
    }
  }
  return results;
}

std::string folder_name(const Path& folder) {
  std::error_code ignored;
  const Path whole = fs::absolute(folder, ignored).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

}  // namespace layerscope
