#include "formats/encodings/encodings_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"

namespace layerscope {
namespace {

// Why one entry is of no use. The rest of the file still counts.
[[noreturn]] void reject_entry(const std::string& why) { throw std::invalid_argument(why); }

void append_numbers(const Json& json, std::vector<double>& numbers) {
  if (json.is_array()) {
    for (const Json& item : json) append_numbers(item, numbers);
    return;
  }
  const std::optional<double> value = json.is_string() ? parse_double(json.get<std::string>()) : json.get<double>();
  if (!value || !std::isfinite(*value)) reject_entry("it holds a value that is not a finite number");
  numbers.push_back(*value);
}

std::vector<double> numbers_at(const Json& entry, const char* key) {
  std::vector<double> numbers;
  if (entry.contains(key) && !entry[key].is_null()) append_numbers(entry[key], numbers);
  return numbers;
}

std::optional<double> number_at(const Json& entry, const char* key) {
  const std::vector<double> numbers = numbers_at(entry, key);
  return numbers.size() == 1 ? std::optional(numbers.front()) : std::nullopt;
}

int64_t whole_number(double value) {
  constexpr double widest_code = 0x1p32;
  if (std::abs(value) > widest_code) reject_entry(fmt::format("{} is out of range", value));
  return std::llround(value);
}

DType stated_type(const Json& entry, const char* width_key, bool is_signed) {
  const int64_t bits = whole_number(number_at(entry, width_key).value_or(0));
  const bool is_real = to_lower(entry.value("dtype", "int")) == "float";
  DType dtype{};
  if (!parse_name(fmt::format("{}{}", is_real ? "float" : is_signed ? "int" : "uint", bits), dtype)) {
    reject_entry(fmt::format("a width of {} bits is not supported", bits));
  }
  return dtype;
}

struct ChannelEncoding {
  double scale = 0;
  double offset = 0;
  bool is_signed = false;
  bool contradicts_range = false;
};

// What a converter works out from the range alone.
ChannelEncoding channel_from_range(double low, double high, double steps, bool symmetric) {
  if (symmetric) return {.scale = std::max(-low, high) / ((steps - 1) / 2), .offset = -(steps + 1) / 2};
  const double scale = (std::max(high, 0.0) - std::min(low, 0.0)) / steps;
  return {.scale = scale, .offset = scale > 0 ? std::round(std::min(low, 0.0) / scale) : 0};
}

ChannelEncoding read_channel(const Json& entry, double steps) {
  const Json flag = entry.value("is_symmetric", Json(false));
  const bool symmetric = flag.is_string() ? to_lower(flag.get<std::string>()) == "true" : flag == true;
  const auto low = number_at(entry, "min");
  const auto high = number_at(entry, "max");
  const auto scale = number_at(entry, "scale");
  const auto offset = number_at(entry, "offset");
  if (!scale || !offset) {
    if (!low || !high) reject_entry("it has neither a scale and an offset, nor a min and a max");
    return channel_from_range(*low, *high, steps, symmetric);
  }
  ChannelEncoding channel{
      .scale = *scale, .offset = *offset, .is_signed = symmetric && *offset == 0 && low && *low < 0};
  if (low && high) {
    constexpr double slack_steps = 2;  // Nudging zero onto a code moves each end by up to a step.
    const double lowest = *offset - (channel.is_signed ? (steps + 1) / 2 : 0);
    channel.contradicts_range =
        std::abs(*low / *scale - lowest) > slack_steps || std::abs(*high / *scale - (lowest + steps)) > slack_steps;
  }
  return channel;
}

// Low-power block quantization stores a small integer for each block, and a float for each channel.
std::vector<double> block_scales(std::vector<double> factors, const std::vector<double>& channels,
                                 bool channels_first) {
  if (channels.empty() || factors.size() % channels.size() != 0) reject_entry("its blocks do not fit its channels");
  const size_t blocks = factors.size() / channels.size();
  for (size_t i = 0; i < factors.size(); ++i) factors[i] *= channels[channels_first ? i / blocks : i % channels.size()];
  return factors;
}

class EncodingsReader {
 public:
  explicit EncodingsReader(std::string origin) : origin_(std::move(origin)) {}

  // The layout tells the version, as hand-written files often misstate it.
  void read_group(const Json& group) {
    if (!group.is_object() && !group.is_array()) fail("{}: expected a list or an object of encodings", origin_);
    for (const auto& [key, entry] : group.items()) {
      std::string name = key;
      try {
        if (group.is_array()) name = entry.at("name").get<std::string>();
        store(name, group.is_object()                ? read_version_0(name, entry)
                    : entry.contains("output_dtype") ? read_version_2(entry)
                                                     : read_version_1(name, entry));
      } catch (const std::invalid_argument& why) {
        left_out_[why.what()].push_back(name);
      } catch (const Json::exception&) {
        left_out_["a field is missing or has the wrong type"].push_back(name);
      }
    }
  }

  EncodingsFile finish() {
    for (const auto& [why, names] : left_out_) {
      file_.notes.gap("{}: left out the encoding of {}: {}.", origin_, list_some(names), why);
    }
    if (!contradictory_.empty()) {
      file_.notes.gap("{}: scale and offset contradict min and max for {}; scale and offset were used.", origin_,
                      list_some(contradictory_));
    }
    return std::move(file_);
  }

 private:
  Encoding read_version_0(const std::string& name, const Json& listed) {
    const Json entries = listed.is_array() ? listed : Json::array({listed});
    Encoding encoding{.dtype = stated_type(entries.at(0), "bitwidth", false), .axis = 0};
    if (is_float(encoding.dtype)) return {.dtype = encoding.dtype};
    const double steps = std::exp2(bit_width(encoding.dtype)) - 1;
    bool contradicts = false;
    for (const Json& entry : entries) {
      const ChannelEncoding channel = read_channel(entry, steps);
      encoding.scale.push_back(channel.scale);
      encoding.zero_point.push_back(whole_number(-channel.offset));
      if (channel.is_signed) encoding.dtype = stated_type(entry, "bitwidth", true);
      contradicts |= channel.contradicts_range;
    }
    if (contradicts) contradictory_.push_back(name);
    if (!encoding.is_per_tensor()) file_.assumed_axis.insert(name);
    return encoding;
  }

  Encoding read_version_1(const std::string& name, const Json& entry) {
    Encoding encoding{.dtype = stated_type(entry, "bw", false), .scale = numbers_at(entry, "scale"), .axis = 0};
    if (is_float(encoding.dtype)) return {.dtype = encoding.dtype};
    for (const double offset : numbers_at(entry, "offset")) encoding.zero_point.push_back(whole_number(-offset));
    encoding.block_size = whole_number(number_at(entry, "block_size").value_or(0));
    if (encoding.block_size > 0) encoding.axis = 1;
    if (entry.contains("per_block_int_scale")) {
      encoding.dtype = stated_type(entry, "compressed_bw", true);
      encoding.scale = block_scales(numbers_at(entry, "per_block_int_scale"), encoding.scale, true);
      encoding.zero_point.clear();
    }
    if (!encoding.is_per_tensor()) file_.assumed_axis.insert(name);
    return encoding;
  }

  static Encoding read_version_2(const Json& entry) {
    Encoding encoding{.axis = whole_number(number_at(entry, "axis").value_or(1)),
                      .block_size = whole_number(number_at(entry, "block_size").value_or(0))};
    const auto type = entry["output_dtype"].get<std::string>();
    if (!parse_name(type, encoding.dtype)) reject_entry(fmt::format("the type '{}' is not supported", type));
    if (is_float(encoding.dtype)) return {.dtype = encoding.dtype};
    const bool channels_first = encoding.axis != 0;
    if (entry.contains("per_block_int_scale")) {
      encoding.scale = block_scales(numbers_at(entry, "per_block_int_scale"),
                                    numbers_at(entry, "per_channel_float_scale"), channels_first);
    } else if (const Json& scale = entry.at("y_scale"); scale.is_object()) {
      encoding.scale = block_scales(numbers_at(scale, "x"), numbers_at(scale, "x_scale"), channels_first);
    } else {
      encoding.scale = numbers_at(entry, "y_scale");
    }
    for (const double zero : numbers_at(entry, "y_zero_point")) encoding.zero_point.push_back(whole_number(zero));
    return encoding;
  }

  void store(const std::string& name, Encoding encoding) {
    if (!is_float(encoding.dtype)) {
      if (encoding.scale.empty() || std::ranges::min(encoding.scale) <= 0) reject_entry("a scale is not positive");
      if (encoding.zero_point.size() > 1 && encoding.zero_point.size() != encoding.scale.size()) {
        reject_entry("its scales and offsets differ in number");
      }
    }
    file_.tensors[name] = std::move(encoding);
  }

  std::string origin_;
  EncodingsFile file_;
  std::map<std::string, std::vector<std::string>> left_out_;  // Names, by reason.
  std::vector<std::string> contradictory_;
};

}  // namespace

EncodingsFile parse_encodings(std::string_view bytes, const std::string& origin) {
  const Json root = parse_json(bytes, origin);
  EncodingsReader reader(origin);
  bool found = false;
  for (const char* group : {"activation_encodings", "param_encodings", "encodings"}) {
    if (!root.contains(group)) continue;
    reader.read_group(root[group]);
    found = true;
  }
  if (!found) fail("{}: found no 'activation_encodings', 'param_encodings' or 'encodings'", origin);
  return reader.finish();
}

EncodingsFile read_encodings(const Path& path) { return parse_encodings(read_file(path), path.string()); }

bool is_encodings_file(const Path& path) {
  constexpr size_t head_bytes = size_t{1} << 16;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const std::string head = decode_text(read_head(path, head_bytes));
  const auto has = [&](const char* key) { return head.find(fmt::format("\"{}\"", key)) != std::string::npos; };
  return trim(head).starts_with('{') &&
         (has("activation_encodings") || has("param_encodings") || (has("encodings") && has("output_dtype")));
}

}  // namespace layerscope
