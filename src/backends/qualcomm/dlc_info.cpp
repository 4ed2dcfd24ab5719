#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/qualcomm/network.h"
#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

using InfoRow = std::vector<std::string>;

// The printed form frames its tables with bars and dashes, and the saved form is CSV. Free text is a row of one cell.
std::vector<InfoRow> rows_of_dlc_info(std::string_view text) {
  const std::vector<std::string_view> lines = split_lines(text);
  if (std::ranges::none_of(lines, [](std::string_view line) { return trim(line).starts_with("| Id"); })) {
    const auto header = std::ranges::find_if(lines, [](std::string_view line) { return line.starts_with("Id"); });
    const bool other_separator = header != lines.end() && (header->starts_with("Id;") || header->starts_with("Id\t"));
    return parse_csv(text, other_separator ? (*header)[2] : ',');
  }
  std::vector<InfoRow> rows;
  for (const std::string_view whole : lines) {
    const std::string_view line = trim(whole);
    if (line.find_first_not_of("-=") == std::string_view::npos) continue;
    InfoRow& row = rows.emplace_back();
    if (line.size() < 2 || !line.starts_with('|')) {
      row.emplace_back(line);
      continue;
    }
    for (const std::string_view cell : split(line.substr(1), '|')) row.emplace_back(trim(cell));
  }
  return rows;
}

// What follows `key` in `text`, up to any of `ends`.
std::string_view field_after(std::string_view text, std::string_view key, std::string_view ends) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = trim(text.substr(at + key.size()));
  return trim(rest.substr(0, rest.find_first_of(ends)));
}

// From "1x320x320x32" or "[1, 512, 512, 3". A star marks an axis whose size is only an upper bound.
std::optional<Shape> parse_dimensions(std::string_view text) {
  const std::string list = replace_all(replace_all(text, "x", ","), "[", "");
  Shape shape;
  for (const std::string_view part : split(list, ',')) {
    const bool is_dynamic = part.find('*') != std::string_view::npos;
    const std::optional<int64_t> size = is_dynamic ? -1 : parse_int(part);
    if (!size || (*size < 0 && !is_dynamic)) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

// From "353M (4.31%)".
std::optional<int64_t> parse_rounded_count(std::string_view text) {
  constexpr double largest_count = 1e18;
  std::string_view number = text.substr(0, text.find(' '));
  const size_t prefix = number.empty() ? std::string_view::npos : std::string_view("kMGT").find(number.back());
  if (prefix != std::string_view::npos) number.remove_suffix(1);
  const double unit = prefix == std::string_view::npos ? 1 : std::pow(1000, prefix + 1);
  const double count = parse_double(number).value_or(-1) * unit;
  return count >= 0 && count < largest_count ? std::optional(std::llround(count)) : std::nullopt;
}

// From "bitwidth 8, min -1.0039, max 0.9960, scale 0.0078, offset -128.0".
void read_encoding_text(NetTensor& tensor, std::string_view text) {
  const auto number = [&](std::string_view key) { return parse_double(field_after(text, key, ",")); };
  const auto bits = parse_int(field_after(text, "bitwidth", ","));
  const auto offset = number("offset");
  auto scale = number("scale");
  if (!bits || !scale || !offset) return;
  if (!tensor.dtype) tensor.dtype = integer_type(*bits, false);
  if (!tensor.dtype) return;
  // Twelve decimals leave a tiny scale few digits, and the range more.
  constexpr double printed_precision = 1e-12;
  const double from_range = (number("max").value_or(0) - number("min").value_or(0)) / (std::exp2(*bits) - 1);
  if (std::abs(from_range - *scale) < printed_precision) scale = from_range;
  tensor.encoding = from_scale_and_offset(*tensor.dtype, *scale, *offset);
}

class DlcInfoReader {
 public:
  void read(const InfoRow& row) {
    const std::string& first = row.front();
    const auto filled = std::ranges::count_if(row, [](const std::string& cell) { return !cell.empty(); });
    if (filled > 1 && (first == "Id" || first.ends_with(" Name") || first == "Current name")) {
      header_ = row;
    } else if (is_free_text(first, filled)) {
      read_free_text(first);
    } else if (graphs_ <= 1 && !header_.empty()) {
      row_ = row;
      read_table_row(header_.front());
    }
  }

  Network finish(const std::string& origin) {
    if (network_.ops.empty()) {
      fail("{}: found no table of layers; expected the output of snpe-dlc-info or qairt-dlc-info", origin);
    }
    if (graphs_ > 1) network_.notes.gap("{} holds {} graphs; the first was read.", origin, graphs_);
    for (const auto& [name, text] : pending_encodings_) {
      const NetTensor* tensor = network_.find(name);
      if (tensor != nullptr && !tensor->encoding) read_encoding_text(network_.tensor(name), text);
    }
    for (const NetOp& op : network_.ops) {
      for (const std::string& output : op.outputs) {
        if (op.type == "data") network_.tensor(output).role = Role::input;
        if (op.type == "constant") network_.tensor(output).role = Role::constant;
      }
    }
    return std::move(network_);
  }

 private:
  // In the saved form, a comma splits a line of prose into cells too.
  bool is_free_text(const std::string& first, ptrdiff_t filled) const {
    const bool in_op_table = !header_.empty() && header_.front() == "Id";
    return !first.empty() && (in_op_table ? !parse_int(first) : filled == 1 || first.find(": ") != std::string::npos);
  }

  void read_free_text(std::string_view line) {
    header_.clear();
    if (line.starts_with("Info of graph")) ++graphs_;
    if (line.starts_with("Converter command")) network_.converter = field_after(line, ":", " ;");
  }

  std::string cell(std::string_view column) const {
    const auto index = static_cast<size_t>(std::ranges::find(header_, column) - header_.begin());
    return index < header_.size() && index < row_.size() ? row_[index] : "";
  }

  void read_table_row(const std::string& table) {
    if (table == "Id") read_op_row();
    if (table == "Input Name") read_boundary_row(Role::input);
    if (table == "Output Name") read_boundary_row(Role::output);
    if (table == "Current name") read_trace_row();
  }

  // A row without an id continues the op above. Its three lists merely share rows.
  void read_op_row() {
    if (!cell("Id").empty()) network_.ops.push_back({cell("Name"), cell("Type"), parse_int(cell("Id"))});
    if (network_.ops.empty()) return;
    NetOp& op = network_.ops.back();
    const std::string inputs = cell("Inputs");
    const std::string outputs = cell("Outputs");
    const std::string sizes = cell("Out Dims");
    const std::string parameters = cell("Parameters");
    for (const std::string_view text : split_lines(inputs)) op.inputs.push_back(read_tensor(text).name);
    const std::vector<std::string_view> size_lines = split_lines(sizes);
    size_t line = 0;
    for (const std::string_view text : split_lines(outputs)) {
      NetTensor& tensor = read_tensor(text);
      if (!tensor.shape && line < size_lines.size()) tensor.shape = parse_dimensions(size_lines[line]);
      op.outputs.push_back(tensor.name);
      ++line;
    }
    for (const std::string_view text : split_lines(parameters)) read_parameter(op, trim(text));
  }

  // "name", "name (Float_32)" or "name (data type: uFxp_8; tensor dimension: [1,3]; tensor type: NATIVE)".
  NetTensor& read_tensor(std::string_view text) {
    const size_t input_mark = text.rfind(" [NW Input]");
    text = trim(text.substr(0, input_mark));
    const size_t long_form = text.rfind(" (data type:");
    const size_t open = long_form != std::string_view::npos ? long_form : text.rfind(" (");
    const std::string_view details = open == std::string_view::npos ? "" : text.substr(open);
    const auto dtype = parse_data_type(field_after(details, long_form == open ? "data type:" : "(", ";)"));
    NetTensor& tensor = network_.tensor(std::string(dtype || long_form == open ? text.substr(0, open) : text));
    if (dtype) tensor.dtype = dtype;
    if (dtype == DType::f16) tensor.encoding = Encoding{.dtype = DType::f16};
    if (const auto shape = parse_dimensions(field_after(details, "tensor dimension:", "]"))) tensor.shape = shape;
    const std::string_view kind = field_after(details, "tensor type:", ";)");
    if (kind == "STATIC") tensor.role = Role::constant;
    if (kind == "APP_READ") tensor.role = Role::output;
    if (kind == "APP_WRITE" || input_mark != std::string_view::npos) tensor.role = Role::input;
    return tensor;
  }

  void read_parameter(NetOp& op, std::string_view text) {
    const size_t colon = text.find(": ");
    if (colon == std::string_view::npos) return;
    const std::string key(trim(text.substr(0, colon)));
    const std::string_view value = trim(text.substr(colon + 1));
    if (key.ends_with(" encoding")) {
      // The line may come before the row that lists its tensor, and SNPE 1 calls the tensor just "output".
      const std::string name = key.substr(0, key.rfind(' '));
      const bool is_generic = name == "output" && op.outputs.size() == 1 && !network_.tensor(op.outputs[0]).dtype;
      pending_encodings_.emplace_back(is_generic ? op.outputs[0] : name, value);
    } else if (key == "param count") {
      op.parameters = parse_rounded_count(value);
    } else if (key == "MACs per inference") {
      op.macs = parse_rounded_count(value);
    } else if (key != "packageName" && key.find(" encoding for ") == std::string::npos) {
      op.attributes[key] = value;
    }
  }

  void read_boundary_row(Role role) {
    if (row_.front().empty()) return;
    NetTensor& tensor = network_.tensor(row_.front());
    if (tensor.role != Role::input) tensor.role = role;
    if (const auto shape = parse_dimensions(cell("Dimensions"))) tensor.shape = shape;
    if (const auto dtype = parse_data_type(cell("Type"))) tensor.dtype = dtype;
    read_encoding_text(tensor, cell("Encoding Info"));
  }

  void read_trace_row() {
    if (!row_.front().empty()) traced_tensor_ = cell("Current type") == "TENSOR" ? row_.front() : "";
    if (network_.find(traced_tensor_) == nullptr || cell("Source type") != "TENSOR") return;
    network_.tensor(traced_tensor_).source_names.push_back(cell("Source name"));
  }

  Network network_;
  InfoRow header_;  // Of the table being read; empty between tables.
  InfoRow row_;
  std::vector<std::pair<std::string, std::string>> pending_encodings_;
  std::string traced_tensor_;
  size_t graphs_ = 0;
};

}  // namespace

Network parse_dlc_info(std::string_view text, const std::string& origin) {
  DlcInfoReader reader;
  for (const InfoRow& row : rows_of_dlc_info(text)) reader.read(row);
  return reader.finish(origin);
}

}  // namespace layerscope::qualcomm
