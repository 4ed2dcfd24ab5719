#include "backends/tidl/layer_files.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

struct ElementType {
  std::string_view name;
  DType dtype;
};

// In the order of TI's type codes.
constexpr std::array<ElementType, 10> element_types = {{{"TIDL_UnsignedChar", DType::u8},
                                                        {"TIDL_SignedChar", DType::i8},
                                                        {"TIDL_UnsignedShort", DType::u16},
                                                        {"TIDL_SignedShort", DType::i16},
                                                        {"TIDL_UnsignedWord", DType::u32},
                                                        {"TIDL_SignedWord", DType::i32},
                                                        {"TIDL_SinglePrecFloat", DType::f32},
                                                        {"TIDL_UnsignedDoubleWord", DType::u64},
                                                        {"TIDL_SignedDoubleWord", DType::i64},
                                                        {"TIDL_Bool", DType::boolean}}};

std::optional<DType> element_type(std::string_view name_or_code) {
  const std::optional<int64_t> code = parse_int(name_or_code);
  for (int64_t i = 0; i < std::ssize(element_types); ++i) {
    if (code == i || element_types[i].name == name_or_code) return element_types[i].dtype;
  }
  return std::nullopt;
}

using Fields = std::map<std::string, std::string>;

// TI's scale is the reciprocal of ONNX's. Wider integers are indices, not codes.
void set_encoding(NetLayer& layer, std::string_view type, std::string_view scale_text, std::string_view zero_point) {
  layer.dtype = element_type(type);
  const double scale = parse_double(scale_text).value_or(0);
  if (!layer.dtype || !is_integer(*layer.dtype) || bit_width(*layer.dtype) > 16) return;
  if (!std::isnormal(scale) || scale < 0) return;
  layer.encoding = Encoding::per_tensor(*layer.dtype, 1 / scale, parse_int(zero_point).value_or(0));
}

std::vector<int64_t> numbers_in(const std::vector<std::string_view>& words) {
  std::vector<int64_t> numbers;
  for (const std::string_view word : words) {
    if (const std::optional<int64_t> number = parse_int(word)) numbers.push_back(*number);
  }
  return numbers;
}

// Nothing for the zeros that stand for "no tensor", or for sizes that no tensor has.
std::optional<Shape> plausible_shape(Shape shape) {
  double count = 1;
  for (const int64_t size : shape) count *= static_cast<double>(std::max<int64_t>(size, 0));
  if (shape.empty() || shape.size() > limits::rank || !(count >= 1 && count <= limits::elements)) return std::nullopt;
  return shape;
}

std::string_view text_between(std::string_view text, std::string_view open, std::string_view close) {
  const size_t start = text.find(open);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

std::string decode_entities(std::string_view markup) {
  std::string text(markup);
  for (const auto& [entity, character] : {std::pair{"&#160;", " "},
                                          {"&nbsp;", " "},
                                          {"\xC2\xA0", " "},
                                          {"&#10;", "\n"},
                                          {"&#45;", "-"},
                                          {"&#39;", "'"},
                                          {"&quot;", "\""},
                                          {"&lt;", "<"},
                                          {"&gt;", ">"},
                                          {"&amp;", "&"}}) {
    text = replace_all(text, entity, character);
  }
  return text;
}

// The first value of each key stays.
void add_fields(std::string_view line, Fields& fields) {
  for (const std::string_view word : split_words(line)) {
    const size_t equals = word.find('=');
    if (equals != std::string_view::npos) fields.emplace(word.substr(0, equals), word.substr(equals + 1));
  }
}

// `Layer 2: TIDL_ConvolutionLayer "name"`, its parameters, and the sections "Inputs:" and "Outputs:".
std::optional<NetLayer> parse_layer_title(std::string_view title) {
  const std::vector<std::string_view> lines = split_lines(trim(title));
  if (lines.empty() || !lines[0].starts_with("Layer ")) return std::nullopt;
  const std::optional<int64_t> index = parse_int(text_between(lines[0], "Layer ", ":"));
  if (!index) return std::nullopt;
  NetLayer layer{.index = *index, .type = std::string(text_between(lines[0], ": ", " "))};
  if (const size_t open = lines[0].find('"'), close = lines[0].rfind('"'); open != close) {
    layer.tensor = lines[0].substr(open + 1, close - open - 1);
  }

  Fields output;
  std::string_view section;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::string_view line = trim(lines[i]);
    if (line == "Inputs:" || line == "Outputs:") section = line;
    if (section.empty()) add_fields(line, layer.attributes);
    if (section == "Outputs:") add_fields(line, output);
    for (const std::string_view word : split_words(line)) {
      const auto id = word.starts_with('[') ? parse_int(text_between(word, "[", "]")) : std::nullopt;
      if (id && section == "Inputs:") layer.inputs.push_back(*id);
      if (id && section == "Outputs:" && !layer.data_id) layer.data_id = id;
    }
  }
  layer.shape = plausible_shape(numbers_in(split(text_between(output["dims"], "[", "]"), ',')));
  set_encoding(layer, output["elementType"], output["tensorScale"], output["tensorZeroPoint"]);
  if (output.contains("min/maxTensorValue")) layer.attributes["calibrated range"] = output["min/maxTensorValue"];
  return layer;
}

// `fields` holds the keys of one `layers` block, the nested ones as "outputs.scale".
NetLayer quantized_layer(Fields fields, int64_t index) {
  NetLayer layer{.index = index, .type = fields["layer_type"], .tensor = fields["layer_name"]};
  set_encoding(layer, fields["outputs.element_type"], fields["outputs.scale"], fields["outputs.zero_point"]);
  for (const auto& [block, attribute] : {std::pair<std::string, std::string>{"outputs", "calibrated range"},
                                         {"weights", "weight range"},
                                         {"bias", "bias range"}}) {
    if (!fields.contains(block + ".min")) continue;
    layer.attributes[attribute] = "(" + fields[block + ".min"] + "," + fields[block + ".max"] + ")";
  }
  return layer;
}

}  // namespace

std::string NetLayer::source_tensor() const {
  constexpr std::string_view fixed_point_suffix = "_netFormat";
  return tensor.ends_with(fixed_point_suffix) ? tensor.substr(0, tensor.size() - fixed_point_suffix.size()) : tensor;
}

void NetLayer::complete_from(const NetLayer& other) {
  if (!data_id) data_id = other.data_id;
  if (type.empty()) type = other.type;
  if (tensor.empty()) tensor = other.tensor;
  if (inputs.empty()) inputs = other.inputs;
  if (!shape) shape = other.shape;
  if (!macs) macs = other.macs;
  if (!dtype) {
    dtype = other.dtype;
    encoding = other.encoding;
  }
  attributes.insert(other.attributes.begin(), other.attributes.end());
}

std::vector<NetLayer> parse_layer_info(std::string_view text, const std::string& origin) {
  std::vector<std::vector<std::string_view>> rows;
  for (const std::string_view line : split_lines(text)) {
    std::vector<std::string_view> words = split_words(line);
    if (words.empty()) continue;
    if (words.size() < 2 || !parse_int(words[0]) || !parse_int(words[1])) {
      fail("{}: found '{}', expected a layer's number, its data id and a name", origin, printable(line.substr(0, 80)));
    }
    rows.push_back(std::move(words));
  }
  if (rows.empty()) fail("{}: found no layers", origin);
  // Builds for several cores put one more number before the name, which may itself be all digits.
  const bool has_core = std::ranges::all_of(rows, [](const auto& row) { return row.size() > 3 && parse_int(row[2]); });
  const size_t name_word = has_core ? 3 : 2;

  std::vector<NetLayer> layers;
  for (const std::vector<std::string_view>& row : rows) {
    NetLayer& layer = layers.emplace_back(NetLayer{.index = *parse_int(row[0]), .data_id = parse_int(row[1])});
    if (row.size() > name_word) layer.tensor.assign(row[name_word].begin(), row.back().end());
  }
  return layers;
}

std::vector<NetLayer> parse_net_log(std::string_view text, const std::string& origin) {
  // Cells are counted from the end, as a name may hold a '|'.
  constexpr size_t cells_after_name = 9;
  std::vector<NetLayer> layers;
  std::optional<int64_t> declared;
  for (const std::string_view line : split_lines(text)) {
    if (trim(line).starts_with("Num of Layer Detected")) declared = parse_int(line.substr(line.find(':') + 1));
    const std::vector<std::string_view> cells = split(line, '|');
    const std::optional<int64_t> index = parse_int(cells[0]);
    if (!index || cells.size() < cells_after_name + 3) continue;
    const auto from_end = [&](size_t place) { return cells[cells.size() - 1 - place]; };
    NetLayer layer{.index = *index,
                   .data_id = parse_int(from_end(4)),
                   .type = std::string(trim(cells[1])),
                   .tensor = std::string(trim({cells[2].begin(), from_end(cells_after_name).end()})),
                   .inputs = numbers_in(split_words(from_end(5))),
                   .shape = plausible_shape(numbers_in(split_words(from_end(2)))),
                   .macs = parse_int(from_end(1))};
    // Older importers count in 32 bits, which can overflow.
    if (layer.macs < 0 || layer.macs > limits::elements * limits::rank) layer.macs.reset();
    layers.push_back(std::move(layer));
  }
  if (layers.empty()) fail("{}: found no table of layers", origin);
  if (declared && *declared != std::ssize(layers)) {
    fail("{}: found {}, expected {}", origin, count_of(layers.size(), "layer"), *declared);
  }
  return layers;
}

std::vector<NetLayer> parse_net_drawing(std::string_view text, const std::string& origin) {
  // Comments and the titles of edges repeat the layers' text.
  constexpr std::string_view node_mark = "class=\"node\"";
  std::vector<NetLayer> layers;
  for (size_t at = text.find(node_mark); at != std::string_view::npos;) {
    const size_t next = text.find(node_mark, at + node_mark.size());
    const std::string title = decode_entities(text_between(text.substr(at, next - at), "<title>", "</title>"));
    if (std::optional<NetLayer> layer = parse_layer_title(title)) layers.push_back(std::move(*layer));
    at = next;
  }
  if (layers.empty()) fail("{}: found no layers in the drawing", origin);
  return layers;
}

std::vector<NetLayer> parse_quantization_parameters(std::string_view text, const std::string& origin) {
  std::vector<NetLayer> layers;
  Fields fields;
  std::vector<std::string_view> blocks;
  for (std::string_view line : split_lines(text)) {
    line = trim(line);
    if (line.ends_with('{')) {
      blocks.push_back(trim(line.substr(0, line.size() - 1)));
    } else if (line == "}") {
      if (blocks.empty()) fail("{}: found a '}}' that closes nothing", origin);
      if (blocks.size() == 1 && blocks[0] == "layers") layers.push_back(quantized_layer(fields, std::ssize(layers)));
      if (blocks.size() == 1) fields.clear();
      blocks.pop_back();
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos && !blocks.empty()) {
      std::string_view value = trim(line.substr(colon + 1));
      if (value.size() > 1 && value.starts_with('"')) value = value.substr(1, value.size() - 2);
      const std::string prefix = blocks.size() > 1 ? std::string(blocks.back()) + "." : "";
      fields.emplace(prefix + std::string(trim(line.substr(0, colon))), value);
    }
  }
  if (!blocks.empty()) fail("{}: found the end of the file inside a block, expected '}}'", origin);
  if (layers.empty()) fail("{}: found no 'layers' block", origin);
  return layers;
}

}  // namespace layerscope::tidl
