#include "backends/tidl/timing_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/csv.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

constexpr double bytes_per_kb = 1024;
// In the bandwidth columns, 4800 KB is written as 4.80.
constexpr double bytes_per_m = 1000 * bytes_per_kb;

// A row whose cells are found by heading, since the columns vary between releases.
struct HeadedRow {
  const std::vector<std::string>& header;
  const std::vector<std::string>& cells;

  std::string_view text(std::string_view heading) const {
    const auto column = static_cast<size_t>(std::ranges::find(header, heading) - header.begin());
    return column < std::min(header.size(), cells.size()) ? std::string_view(cells[column]) : std::string_view();
  }
  Figure number(std::string_view heading) const {
    const Figure value = parse_double(text(heading));
    return value && std::isfinite(*value) && *value >= 0 ? value : std::nullopt;
  }
};

// The compiler states the traffic of DDR and MSMC. For the other levels it is the volumes that start or end there.
std::map<std::string, double> memory_traffic(const HeadedRow& row) {
  std::map<std::string, double> bytes = {{"DDR", 0}, {"L2", 0}, {"MSMC", 0}};
  for (const auto& [volume, operand] :
       {std::pair<std::string, std::string>{"inVol(KB)", "IN"}, {"outVol(KB)", "OUT"}, {"wtVol(KB)", "WT"}}) {
    for (auto& [level, sum] : bytes) {
      if (row.text("srcMem-" + operand) == level || row.text("dstMem-" + operand) == level) {
        sum += row.number(volume).value_or(0) * bytes_per_kb;
      }
    }
  }
  for (auto& [level, sum] : bytes) {
    const Figure read = row.number(level + "BW-R(M)");
    const Figure written = row.number(level + "BW-W(M)");
    if (read && written) sum = (*read + *written) * bytes_per_m;
  }
  return bytes;
}

std::optional<Spill> spill_of(const HeadedRow& row, const Timing& timing) {
  const auto bytes = [&](const char* heading) { return row.number(heading).value_or(0) * bytes_per_kb; };
  if (row.text("dstMem-WT") == "DDR" && bytes("wtVol(KB)") > 0) return Spill{true, "DDR", bytes("wtVol(KB)")};
  const bool is_outside = row.text("srcMem-IN") == "DDR" || row.text("dstMem-OUT") == "DDR";
  if (!is_outside || timing.io_cycles <= timing.kernel_cycles) return std::nullopt;
  return Spill{false, "DDR", bytes("inVol(KB)") + bytes("outVol(KB)")};
}

// The layer's other data in the on-chip memory.
double kilobytes_beside_spill(const HeadedRow& row) {
  if (row.text("dstMem-WT") != "DDR") return row.number("wtVol(KB)").value_or(0);
  return (row.text("srcMem-IN") == "MSMC" ? row.number("inVol(KB)").value_or(0) : 0) +
         (row.text("dstMem-OUT") == "MSMC" ? row.number("outVol(KB)").value_or(0) : 0);
}

std::optional<Geometry> geometry_of(const HeadedRow& row) {
  if (row.text("LyrType") != "TIDL_ConvolutionLayer") return std::nullopt;
  const auto count = [&](const char* heading) {
    return std::clamp<int64_t>(parse_int(row.text(heading)).value_or(1), 1, 1 << 20);
  };
  return Geometry{count("No"), count("Fr") * count("Fc") * std::max<int64_t>(1, count("Ni") / count("Grp")),
                  count("strdX") * count("strdY"), count("Grp") > 1 && count("Grp") == count("Ni")};
}

// Other layers have ones in these columns.
std::map<std::string, std::string> kernel_attributes(const HeadedRow& row) {
  if (row.text("LyrType") != "TIDL_ConvolutionLayer" || !row.number("Fr")) return {};
  return {{"kernelH/W", fmt::format("[{},{}]", row.text("Fr"), row.text("Fc"))},
          {"strideH/W", fmt::format("[{},{}]", row.text("strdY"), row.text("strdX"))},
          {"numGroups", std::string(row.text("Grp"))}};
}

// Without the "[C7x_1 ] 1851913.287889 s:" that a board's log puts before each line.
std::vector<std::string> console_cells(std::string_view line) {
  constexpr std::string_view stamp_end = " s:";
  const size_t stamp = line.find(stamp_end);
  if (stamp < line.find(',')) line.remove_prefix(stamp + stamp_end.size());
  std::vector<std::string> cells;
  for (const std::string_view cell : split(line, ',')) cells.emplace_back(trim(cell));
  return cells;
}

}  // namespace

bool looks_like_estimate(std::string_view head) {
  return head.find("lyrNum") != std::string_view::npos && head.find("LayerCycles") != std::string_view::npos;
}

Estimate parse_estimate(std::string_view text, const std::string& origin) {
  Estimate estimate;
  std::map<int64_t, double> taken_kb;
  std::vector<std::string> header;
  for (const std::vector<std::string>& cells : parse_csv(text)) {
    if (std::ranges::count(cells, "lyrNum") > 0) {
      header = cells;
      continue;
    }
    if (const size_t equals = cells[0].find('='); equals != std::string::npos) {
      const std::string_view line = cells[0];
      estimate.settings.emplace(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
      continue;
    }
    const HeadedRow row{header, cells};
    const std::optional<int64_t> index = parse_int(row.text("lyrNum"));
    if (!index) continue;
    Timing timing{.source = time_source::compiler_estimate,
                  .time_us = row.number("procTime(us)"),
                  .cycles = row.number("LayerCycles"),
                  .io_cycles = row.number("IOcyles") ? row.number("IOcyles") : row.number("IOcycles"),
                  .kernel_cycles = row.number("kernelOnlyCycles"),
                  .memory_bytes = memory_traffic(row)};
    if (!timing.time_us || !timing.cycles) {
      fail("{}: found '{}' us and '{}' cycles for layer {}, expected two numbers", origin,
           printable(row.text("procTime(us)")), printable(row.text("LayerCycles")), *index);
    }
    timing.spill = spill_of(row, timing);
    taken_kb[*index] = kilobytes_beside_spill(row);
    estimate.layers[*index] = {std::move(timing), row.number("outVol(KB)").value_or(0) * bytes_per_kb,
                               kernel_attributes(row), geometry_of(row)};
  }
  if (estimate.layers.empty()) fail("{}: found no rows under a 'lyrNum' heading", origin);
  const auto size = estimate.settings.find("MSMCSIZE_KB");
  const Figure size_kb = size == estimate.settings.end() ? std::nullopt : parse_double(size->second);
  for (auto& [index, layer] : estimate.layers) {
    std::optional<Spill>& spill = layer.timing.spill;
    if (spill && size_kb) spill->room_bytes = std::max(0.0, *size_kb - taken_kb.at(index)) * bytes_per_kb;
  }
  return estimate;
}

std::vector<MeasuredRun> parse_measured_runs(std::string_view text) {
  std::vector<MeasuredRun> runs;
  std::vector<std::string> header;
  for (const std::string_view line : split_lines(text)) {
    const std::vector<std::string> cells = console_cells(line);
    if (cells[0].starts_with("Sum of Layer Cycles")) header.clear();
    if (std::ranges::count(cells, "Layer Cycles") > 0) {
      header = cells;
      runs.emplace_back();
    }
    const HeadedRow row{header, cells};
    const std::optional<int64_t> index = parse_int(row.text("Layer"));
    const Figure total = row.number("Layer Cycles");
    if (index && total) runs.back()[*index] = {*total, row.number("kernelOnlyCycles")};
  }
  std::erase_if(runs, [](const MeasuredRun& run) { return run.empty(); });
  return runs;
}

}  // namespace layerscope::tidl
