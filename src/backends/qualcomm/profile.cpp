#include "backends/qualcomm/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::qualcomm {
namespace {

constexpr std::string_view total_cycles_event = "Accelerator (execute) time (cycles)";

bool is_runtime(std::string_view word) { return word == "CPU" || word == "GPU" || word == "DSP" || word == "AIP"; }

std::optional<double> parse_time(std::string_view text) {
  constexpr double longest = 1e18;
  const std::optional<double> time = parse_double(text);
  return time && *time >= 0 && *time < longest ? time : std::nullopt;
}

// pandas saves a column of whole numbers as 3.0 once a cell in it is empty.
std::optional<int64_t> parse_layer_id(std::string_view text) {
  return parse_int(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
}

// Gathers each layer's times over the inferences.
class ProfileBuilder {
 public:
  Profile profile;

  void add(ProfiledLayer layer, double time) {
    const std::string key = layer.id ? fmt::format("{} {} {}", *layer.id, layer.runtime, layer.label) : layer.label;
    const auto [position, is_new] = positions_.try_emplace(key, profile.layers.size());
    if (is_new) profile.layers.push_back(std::move(layer));
    profile.layers[position->second].times.push_back(time);
  }

 private:
  std::map<std::string, size_t> positions_;
};

// The rows under a header, by column name and in the order of their timestamps.
class ProfileTable {
 public:
  using Row = std::vector<std::string>;

  explicit ProfileTable(std::string_view text) : rows_(parse_csv(text)) {
    const auto header = std::ranges::find_if(rows_, [](const Row& row) {
      return std::ranges::count(row, "Message") > 0 && std::ranges::count(row, "Time") > 0;
    });
    if (header == rows_.end()) return;
    header_ = *header;
    rows_.erase(rows_.begin(), header + 1);
    std::ranges::stable_sort(rows_, {}, [&](const Row& row) { return parse_time(cell(row, "Msg Timestamp")); });
  }

  bool has(std::string_view column) const { return std::ranges::find(header_, column) != header_.end(); }
  const std::vector<Row>& rows() const { return rows_; }
  std::string cell(const Row& row, std::string_view column) const {
    const auto index = static_cast<size_t>(std::ranges::find(header_, column) - header_.begin());
    return index < header_.size() && index < row.size() ? row[index] : "";
  }
  // Empty for rows that are not about time.
  std::optional<double> time(const Row& row, bool is_layer, const std::string& origin) const {
    const std::optional<double> value = parse_time(cell(row, "Time"));
    if (!value && is_layer)
      fail("{}: expected a time, but found '{}' in: {}", origin, cell(row, "Time"), join(row, ","));
    // The tools count whole microseconds and cycles, so 1.186 is a spreadsheet's 1186.
    if (is_layer && *value != std::floor(*value) && !cell(row, "Message").starts_with("AVG")) {
      fail("{}: expected whole numbers, but found {} in: {}; was the file saved with thousands separators?", origin,
           cell(row, "Time"), join(row, ","));
    }
    return value;
  }

 private:
  std::vector<Row> rows_;
  Row header_;
};

// Both versions of snpe-diagview's CSV. The first has no names or units, and its header lacks a comma.
Profile read_diagview_table(const ProfileTable& table, const std::string& origin) {
  ProfileBuilder each;
  ProfileBuilder averages;
  for (const ProfileTable::Row& row : table.rows()) {
    const std::string message = table.cell(row, "Message");
    const std::optional<int64_t> id = parse_layer_id(table.cell(row, "Layer Id"));
    const bool is_layer = id && *id >= 0;
    const std::optional<double> time = table.time(row, is_layer, origin);
    ProfileBuilder& builder = message.starts_with("AVG") ? averages : each;
    if (time && message.ends_with("TOTAL_INFERENCE_TIME")) builder.profile.total_us.push_back(*time);
    if (!is_layer || !time) continue;
    std::string runtime = table.cell(row, table.has("Runtime") ? "Runtime" : "RuntimeGraph Name");
    if (!is_runtime(runtime)) runtime.clear();
    std::string unit = table.cell(row, "Unit of Measurement");
    if (unit.empty()) unit = runtime == "DSP" ? "cycles" : "us";
    builder.add({id, table.cell(row, "Layer Name"), runtime, unit}, *time);
  }
  averages.profile.averaged = true;
  return each.profile.layers.empty() ? averages.profile : each.profile;
}

Profile read_qnn_table(const ProfileTable& table, const std::string& origin) {
  ProfileBuilder builder;
  std::vector<double> backend_us;
  for (const ProfileTable::Row& row : table.rows()) {
    const std::string message = table.cell(row, "Message");
    const std::string event = table.cell(row, "Event Identifier");
    const std::string unit = table.cell(row, "Unit of Measurement");
    const bool is_layer = (message == "EXECUTE" || message == "NODE") && (unit == "US" || unit == "CYCLES") &&
                          table.cell(row, "Event Level") == "SUB-EVENT";
    const std::optional<double> time = table.time(row, is_layer, origin);
    if (!time) continue;
    if (is_layer) builder.add({.label = event, .unit = unit}, *time);
    if (event == total_cycles_event) builder.profile.total_cycles.push_back(*time);
    if (event == "QNN (execute) time") backend_us.push_back(*time);
    if (message == "EXECUTE" && table.cell(row, "Timing Source") == "NETRUN") builder.profile.total_us.push_back(*time);
  }
  if (builder.profile.total_us.empty()) builder.profile.total_us = backend_us;
  return builder.profile;
}

struct TimedLine {
  std::string label;
  double time = 0;
  std::string unit;
  std::string runtime;
};

// "LABEL : 78 us : CPU", read from the right, as labels hold colons too.
std::optional<TimedLine> parse_timed_line(std::string_view line) {
  TimedLine timed;
  size_t colon = line.rfind(':');
  if (colon != std::string_view::npos && is_runtime(trim(line.substr(colon + 1)))) {
    timed.runtime = trim(line.substr(colon + 1));
    line = line.substr(0, colon);
    colon = line.rfind(':');
  }
  if (colon == std::string_view::npos) return std::nullopt;
  const std::vector<std::string_view> words = split_words(line.substr(colon + 1));
  const std::optional<double> time = words.size() == 2 ? parse_time(words[0]) : std::nullopt;
  if (!time || (words[1] != "us" && words[1] != "cycles")) return std::nullopt;
  timed.label = trim(line.substr(0, colon));
  timed.time = *time;
  timed.unit = words[1];
  return timed;
}

Profile read_diagview_text(std::string_view text, const std::string& origin) {
  ProfileBuilder builder;
  size_t runs = 0;
  for (const std::string_view line : split_lines(text)) {
    if (trim(line).starts_with("Log File Created") && ++runs > 1) builder = {};
    const std::optional<TimedLine> timed = parse_timed_line(line);
    if (!timed) continue;
    const std::string& label = timed->label;
    const size_t colon = std::min(label.find(':'), label.size());
    if (const std::optional<int64_t> id = parse_int(label.substr(0, colon))) {
      const std::string name(trim(std::string_view(label).substr(std::min(colon + 1, label.size()))));
      builder.add({id, name, timed->runtime, timed->unit}, timed->time);
    } else if (label == "Total Inference Time") {
      builder.profile.total_us = {timed->time};
    } else if (label.find(" Subnet ") != std::string::npos && timed->unit == "cycles") {
      builder.profile.total_cycles.resize(1);
      builder.profile.total_cycles[0] += timed->time;
    }
  }
  builder.profile.averaged = true;
  if (runs > 1) builder.profile.notes.gap("{} holds {} runs; the last was read.", origin, runs);
  return builder.profile;
}

// The viewer first sums up all inferences, and then lists each in an "Execute Stat N" block.
Profile read_qnn_text(std::string_view text) {
  ProfileBuilder builder;
  bool in_inference = false;
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() > 1 && words[1].starts_with("Stat")) in_inference = words[0] == "Execute" && words[1] == "Stat";
    const std::optional<TimedLine> timed = in_inference ? parse_timed_line(line) : std::nullopt;
    if (!timed) continue;
    if (timed->label.find(total_cycles_event) != std::string::npos) {
      builder.profile.total_cycles.push_back(timed->time);
    } else if (timed->label == "NetRun") {
      builder.profile.total_us.push_back(timed->time);
    } else if (!timed->label.starts_with("Backend") && trim(line).data() != line.data()) {
      builder.add({.label = timed->label, .unit = timed->unit}, timed->time);
    }
  }
  return builder.profile;
}

// QNN lists each execution of each graph, so a model in several partitions has more totals than inferences. Their
// mean would pass for the time of the whole model.
Profile without_totals_of_parts(Profile profile, const std::string& origin) {
  size_t inferences = 0;
  for (const ProfiledLayer& layer : profile.layers) {
    if (inferences == 0 || layer.times.size() < inferences) inferences = layer.times.size();
  }
  if (inferences == 0 || std::max(profile.total_us.size(), profile.total_cycles.size()) < 2 * inferences)
    return profile;
  profile.total_us.clear();
  profile.total_cycles.clear();
  profile.notes.gap(
      "{} seems to time several graphs, so it gives no total. Rows of one name, such as Input, are averaged over them.",
      origin);
  return profile;
}

Profile read_any_profile(std::string_view text, const std::string& origin) {
  if (text.find("Execute Stat") != std::string_view::npos) return without_totals_of_parts(read_qnn_text(text), origin);
  if (text.find("Layer Id") == std::string_view::npos && text.find("Event Level") == std::string_view::npos) {
    return read_diagview_text(text, origin);
  }
  const ProfileTable table(text);
  if (!table.has("Message")) fail("{}: found no header with the columns 'Message' and 'Time'", origin);
  if (table.has("Layer Id")) return read_diagview_table(table, origin);
  return without_totals_of_parts(read_qnn_table(table, origin), origin);
}

}  // namespace

bool ProfiledLayer::counts_cycles() const { return to_lower(unit) == "cycles"; }

std::string ProfiledLayer::op_name() const {
  const std::string name(trim(replace_all(replace_all(label, "(cycles)", ""), "(us)", "")));
  return name.substr(0, name.rfind(":OpId_"));
}

bool Profile::drop_cold_run() {
  bool dropped = false;
  const auto drop_first = [&](std::vector<double>& times) {
    if (averaged || times.size() < 2) return;
    times.erase(times.begin());
    dropped = true;
  };
  for (ProfiledLayer& layer : layers) drop_first(layer.times);
  drop_first(total_us);
  drop_first(total_cycles);
  return dropped;
}

void Profile::append(const Profile& more) {
  ProfileBuilder builder;
  for (const Profile* part : {static_cast<const Profile*>(this), &more}) {
    for (const ProfiledLayer& layer : part->layers) {
      for (const double time : layer.times) builder.add({layer.id, layer.label, layer.runtime, layer.unit}, time);
    }
  }
  layers = std::move(builder.profile.layers);
  total_us.insert(total_us.end(), more.total_us.begin(), more.total_us.end());
  total_cycles.insert(total_cycles.end(), more.total_cycles.begin(), more.total_cycles.end());
  averaged = averaged || more.averaged;
}

Profile parse_profile(std::string_view text, const std::string& origin) {
  Profile profile = read_any_profile(text, origin);
  if (profile.layers.empty()) {
    profile.notes.gap("{} has no times per layer; run with --profiling_level detailed.", origin);
  }
  return profile;
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace layerscope::qualcomm
