#include "backends/horizon/model_info.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace layerscope::horizon {
namespace {

// The "key: value" lines under one "input[i]:" or "output[i]:". Keys are in lower case, without spaces.
struct Block {
  std::string title;
  std::map<std::string, std::string> fields;

  std::string field(const std::string& key) const { return fields.contains(key) ? fields.at(key) : ""; }
};

std::vector<Block> split_blocks(std::string_view text) {
  std::vector<Block> blocks;
  std::string* last_value = nullptr;
  for (const std::string_view whole_line : split_lines(text)) {
    const std::string_view line = trim(whole_line);
    const size_t colon = line.find(':');
    if (glob_match("input[*]:", line) || glob_match("output[*]:", line)) {
      blocks.push_back({std::string(line.substr(0, colon))});
      last_value = nullptr;
    } else if (colon != std::string_view::npos && !blocks.empty()) {
      const auto [entry, is_new] = blocks.back().fields.try_emplace(
          to_lower(replace_all(line.substr(0, colon), " ", "")), trim(line.substr(colon + 1)));
      last_value = is_new ? &entry->second : nullptr;
    } else if (last_value != nullptr && last_value->ends_with(',') &&
               line.find_first_not_of("0123456789.,e+-() ") == std::string_view::npos) {
      *last_value += line;  // A long list, wrapped.
    }
  }
  return blocks;
}

// "(1,1000,1,1,)" or "0.1,0.2,".
template <typename T>
std::vector<T> numbers_of(const Block& block, const std::string& key, std::optional<T> (*parse)(std::string_view),
                          const std::string& where) {
  std::string list = block.field(key);
  std::ranges::replace_if(list, [](char c) { return c == '(' || c == ')' || c == ','; }, ' ');
  std::vector<T> numbers;
  for (const std::string_view word : split_words(list)) {
    const std::optional<T> number = parse(word);
    if (!number) fail("{}: found '{}' in its {}, expected a number", where, printable(word), key);
    numbers.push_back(*number);
  }
  return numbers;
}

std::string last_word_of(const std::string& constant) { return constant.substr(constant.rfind('_') + 1); }

// Newer runtimes print strides and no aligned shape.
Shape shape_from_strides(Shape shape, const Shape& strides, std::optional<DType> dtype) {
  if (!dtype || strides.size() != shape.size() ||
      std::ranges::any_of(strides, [](int64_t stride) { return stride <= 0; }))
    return shape;
  for (size_t axis = 1; axis < shape.size(); ++axis) shape[axis] = strides[axis - 1] / strides[axis];
  return shape;
}

std::optional<Encoding> encoding_of(const Block& block, const ModelTensor& tensor, const std::string& where) {
  if (!tensor.dtype || !is_integer(*tensor.dtype)) return std::nullopt;
  Encoding encoding{.dtype = *tensor.dtype};
  if (block.field("quantitype") == "SHIFT") {
    for (const double shift : numbers_of(block, "shiftdata", parse_double, where))
      encoding.scale.push_back(std::exp2(-shift));
  } else {
    encoding.scale = numbers_of(block, "scaledata", parse_double, where);
  }
  if (encoding.scale.empty()) return std::nullopt;
  encoding.zero_point =
      numbers_of(block, block.fields.contains("zeropointdata") ? "zeropointdata" : "zero_pointdata", parse_int, where);
  const int64_t rank = std::ssize(tensor.valid_shape);
  encoding.axis = parse_int(block.field("quantizeaxis")).value_or(tensor.layout == "NHWC" ? rank - 1 : 1);
  const bool per_channel = encoding.axis >= 0 && encoding.axis < rank &&
                           std::ssize(encoding.scale) >= tensor.valid_shape[encoding.axis] &&
                           std::ssize(encoding.scale) <= tensor.aligned_shape[encoding.axis];
  if ((!encoding.is_per_tensor() && !per_channel) ||
      (encoding.zero_point.size() > 1 && encoding.zero_point.size() != encoding.scale.size())) {
    fail("{}: found {} and {}, expected one or one for each channel of {}; is the text cut short?", where,
         count_of(encoding.scale.size(), "scale"), count_of(encoding.zero_point.size(), "zero point"),
         to_string(tensor.valid_shape));
  }
  return encoding;
}

ModelTensor read_block(const Block& block, const std::string& origin) {
  const std::string where = origin + ": " + printable(block.title);
  ModelTensor tensor{.name = block.field("name"), .is_output = block.title.starts_with("output")};
  const size_t bracket = block.title.find('[');
  tensor.index = parse_int(block.title.substr(bracket + 1, block.title.size() - bracket - 2)).value_or(0);
  tensor.type = last_word_of(block.field("tensortype"));
  if (DType dtype{}; parse_name(to_lower(tensor.type), dtype)) tensor.dtype = dtype;
  if (const std::string layout = last_word_of(block.field("tensorlayout")); layout != "NONE") tensor.layout = layout;
  tensor.valid_shape = numbers_of(block, "validshape", parse_int, where);
  tensor.aligned_shape = numbers_of(block, "alignedshape", parse_int, where);
  if (tensor.aligned_shape.empty()) {
    tensor.aligned_shape =
        shape_from_strides(tensor.valid_shape, numbers_of(block, "stride", parse_int, where), tensor.dtype);
  }
  if (tensor.name.empty() || tensor.valid_shape.empty() || tensor.valid_shape.size() > limits::rank ||
      !is_fixed(tensor.valid_shape) ||
      !std::ranges::equal(tensor.valid_shape, tensor.aligned_shape, std::less_equal{})) {
    fail("{}: expected a name, and a valid shape within the aligned shape; save the whole output of model_info", where);
  }
  tensor.encoding = encoding_of(block, tensor, where);
  return tensor;
}

}  // namespace

bool looks_like_model_info(std::string_view text) {
  return text.find("valid shape:") != std::string_view::npos && text.find("HB_DNN_") != std::string_view::npos;
}

std::vector<ModelTensor> parse_model_info(std::string_view text, const std::string& origin) {
  std::vector<ModelTensor> tensors;
  for (const Block& block : split_blocks(text)) tensors.push_back(read_block(block, origin));
  return tensors;
}

}  // namespace layerscope::horizon
