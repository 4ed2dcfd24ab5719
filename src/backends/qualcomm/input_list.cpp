#include "backends/qualcomm/input_list.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/qualcomm/input_layout.h"
#include "backends/qualcomm/names.h"
#include "base/error.h"
#include "base/text.h"
#include "files/tensor_file.h"
#include "tensor/convert.h"

namespace layerscope::qualcomm {
namespace {

// Lists are written for the folder in which the runner starts, often on the device. So after the path itself, try ever
// shorter tails of it beside the list.
std::optional<Path> locate_listed_file(const Path& list, const std::string& written) {
  if (std::filesystem::is_regular_file(written)) return written;
  const std::string path = replace_all(written, "\\", "/");
  for (size_t start = 0; start != std::string::npos; start = path.find('/', start + 1)) {
    Path candidate = list.parent_path() / Path(path.substr(start)).relative_path();
    if (std::filesystem::is_regular_file(candidate)) return candidate;
  }
  return std::nullopt;
}

// Open sizes are 1, but for the last, which takes what is left.
Shape shape_for_count(Shape shape, size_t count) {
  const auto last_open = std::find(shape.rbegin(), shape.rend(), -1);
  std::ranges::replace(shape, -1, 1);
  if (last_open != shape.rend()) *last_open = static_cast<int64_t>(count) / std::max<int64_t>(element_count(shape), 1);
  return shape;
}

// float32, or the device's own type where the size says so.
Tensor read_listed_file(const Path& path, const NetTensor& tensor) {
  const Shape declared = tensor.shape.value_or(Shape{-1});
  if (std::ranges::count(declared.begin() + (declared.empty() ? 0 : 1), declared.end(), -1) > 1) {
    fail("{}: a raw file does not tell the open sizes of {}; pass the converted model's description with --metadata",
         path.string(), to_string(declared));
  }
  const size_t bytes = std::filesystem::file_size(path);
  for (const DType dtype : {DType::f32, tensor.dtype.value_or(DType::f32)}) {
    const Shape shape = shape_for_count(declared, bytes / element_size(dtype));
    if (bytes == 0 || static_cast<size_t>(element_count(shape)) * element_size(dtype) != bytes) continue;
    const Tensor stored = read_raw(path, dtype, shape);
    const bool holds_codes = is_integer(dtype) && tensor.encoding && tensor.encoding->is_affine();
    return holds_codes ? dequantize(stored, *tensor.encoding) : stored;
  }
  fail("{} has {} bytes, which is not one input '{}' of {} in float32 (4 bytes each) or in the converted model's type",
       path.string(), bytes, tensor.name, to_string(declared));
}

// Native 32-bit integers are as wide as float32, and read as floats they are denormal or NaN.
Tensor as_input_type(const Tensor& stored, DType wanted) {
  if (is_integer(wanted) && stored.dtype() == DType::f32 &&
      to_doubles(convert(stored, DType::i64)) != to_doubles(stored)) {
    return convert(Tensor::from_bytes(DType::i32, stored.shape(), stored.bytes()), wanted);
  }
  return convert(stored, wanted);
}

class ListedSamples : public SampleSource {
 public:
  ListedSamples(const Path& list, const Graph& reference, const Network& network)
      : links_(link_inputs(reference, network, notes_)) {
    if (links_.size() != reference.inputs.size()) {
      fail("{}: the converted model has {} and the reference has {}, so the list cannot feed both; use --input",
           list.string(), count_of(links_.size(), "input"), reference.inputs.size());
    }
    for (const InputLink& link : links_) {
      names_.add(link.device.name);
      inputs_.push_back(*reference.find_input(link.reference));
    }
    for (const ListedSample& sample : parse_input_list(read_text(list))) files_.push_back(files_of(list, sample));
    if (files_.empty()) fail("{} lists no inputs; expected one line of raw files for each sample", list.string());
  }

  size_t size() const override { return files_.size(); }
  Notes notes() const override { return notes_; }

  Sample load(size_t index) const override {
    Sample sample{.index = index, .name = files_[index].front().filename().string()};
    for (size_t i = 0; i < links_.size(); ++i) {
      const NetTensor& device = links_[i].device;
      Tensor value = transpose(read_listed_file(files_[index][i], device), device.to_source.value_or(Permutation{}));
      const Shape wanted = inputs_[i].shape.value_or(value.shape());
      if (wanted.size() != value.shape().size()) value = value.reshaped(shape_for_count(wanted, value.size()));
      sample.inputs[inputs_[i].name] = as_input_type(value, inputs_[i].dtype);
    }
    return sample;
  }

 private:
  std::vector<Path> files_of(const Path& list, const ListedSample& sample) const {
    const std::string where = fmt::format("{}, line {}", list.string(), sample.line);
    if (sample.inputs.size() != links_.size()) {
      fail("{}: found {}, but the model has {}; note that a path cannot hold a space", where,
           count_of(sample.inputs.size(), "file"), count_of(links_.size(), "input"));
    }
    std::vector<Path> files(links_.size());
    for (size_t i = 0; i < files.size(); ++i) {
      const ListedInput& input = sample.inputs[i];
      const std::optional<std::string> name = input.name.empty() ? links_[i].device.name : names_.find(input.name);
      const auto link = std::ranges::find_if(links_, [&](const InputLink& each) { return each.device.name == name; });
      if (link == links_.end()) fail("{}: the model has no input '{}'", where, input.name);
      Path& file = files[static_cast<size_t>(link - links_.begin())];
      if (!file.empty()) fail("{}: input '{}' is given twice", where, link->device.name);
      const std::optional<Path> found = locate_listed_file(list, input.path);
      if (!found) fail("{}: cannot find {}, from here or beside the list", where, input.path);
      file = *found;
    }
    return files;
  }

  Notes notes_;
  std::vector<InputLink> links_;
  std::vector<ValueInfo> inputs_;  // The reference's, in the order of `links_`.
  NameIndex names_;
  std::vector<std::vector<Path>> files_;
};

}  // namespace

std::vector<ListedSample> parse_input_list(std::string_view text) {
  std::vector<ListedSample> samples;
  size_t number = 0;
  for (const std::string_view whole : split_lines(text)) {
    ++number;
    const std::string_view line = trim(whole);
    if (line.empty() || line.starts_with('#') || line.starts_with('%')) continue;
    samples.push_back({.line = number});
    for (const std::string_view word : split_words(line)) {
      const size_t mark = word.find(":=");
      const bool named = mark != std::string_view::npos;
      samples.back().inputs.push_back(
          {std::string(word.substr(0, named ? mark : 0)), std::string(word.substr(named ? mark + 2 : 0))});
    }
  }
  return samples;
}

std::shared_ptr<const SampleSource> open_input_list(const Path& list, const Graph& reference, const Network& network) {
  return std::make_shared<ListedSamples>(list, reference, network);
}

}  // namespace layerscope::qualcomm
