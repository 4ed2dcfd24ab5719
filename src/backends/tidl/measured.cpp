#include "backends/tidl/measured.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/tidl/timing_files.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

// A board lists every layer that does work, and no others.
bool run_fits(const MeasuredRun& run, const Net& net) {
  size_t listed = 0;
  for (const NetLayer& layer : net.layers) {
    if (run.contains(layer.index)) {
      ++listed;
    } else if (!layer.is_data() && !layer.type.empty() && layer.type != "TIDL_ConstDataLayer") {
      return false;
    }
  }
  return listed == run.size();
}

// A console's table does not name its subgraph, but the subgraphs run in turn.
std::optional<size_t> next_fitting_net(const MeasuredRun& run, const std::vector<Net>& nets, size_t first) {
  for (size_t step = 0; step < nets.size(); ++step) {
    if (const size_t net = (first + step) % nets.size(); run_fits(run, nets[net])) return net;
  }
  return std::nullopt;
}

void add_mean_cycles(const std::vector<MeasuredRun>& runs, double clock_mhz, NetLayer& layer) {
  std::vector<double> totals;
  Figure kernel_sum;
  for (const MeasuredRun& run : runs) {
    const auto row = run.find(layer.index);
    if (row == run.end()) continue;
    totals.push_back(row->second.total);
    if (row->second.kernel) kernel_sum = kernel_sum.value_or(0) + *row->second.kernel;
  }
  if (totals.empty()) return;
  const auto count = static_cast<double>(totals.size());
  double mean = 0;
  double squares = 0;
  for (const double total : totals) mean += total / count;
  for (const double total : totals) squares += (total - mean) * (total - mean);
  Timing timing{.source = time_source::measured, .time_us = mean / clock_mhz, .cycles = mean, .runs = totals.size()};
  if (kernel_sum) timing.kernel_cycles = *kernel_sum / count;
  if (count > 1) timing.spread_us = std::sqrt(squares / (count - 1)) / clock_mhz;
  layer.times.insert(layer.times.begin(), timing);
}

}  // namespace

void add_measured_cycles(const std::vector<Path>& files, double clock_mhz, Artifacts& artifacts) {
  std::vector<std::vector<MeasuredRun>> runs(artifacts.nets.size());
  for (const Path& file : files) {
    const auto named = artifacts.net_named_in(file.filename().string());
    size_t next = named ? named->first : 0;
    size_t misfits = 0;
    for (MeasuredRun& run : parse_measured_runs(read_text(file))) {
      // Emulation on a PC prints the table too, without a cycle in it.
      if (std::ranges::all_of(run, [](const auto& row) { return row.second.total == 0; })) continue;
      const std::optional<size_t> net = next_fitting_net(run, artifacts.nets, next);
      if (!net || (named && *net != named->first)) {
        ++misfits;
        continue;
      }
      runs[*net].push_back(std::move(run));
      if (!named) next = *net + 1;
    }
    if (misfits > 0) {
      artifacts.notes.gap("Left out {} of cycles in {}: the layers are not those of these artifacts.",
                          count_of(misfits, "table"), file.string());
    }
  }
  for (size_t net = 0; net < runs.size(); ++net) {
    for (NetLayer& layer : artifacts.nets[net].layers) add_mean_cycles(runs[net], clock_mhz, layer);
  }
  if (std::ranges::any_of(runs, [](const auto& of_net) { return !of_net.empty(); })) {
    artifacts.notes.fact("Measured times are the board's cycles at {:g} MHz.", clock_mhz);
  }
}

void add_recorded_results(const std::map<std::string, double>& results, Deployment& deployment) {
  constexpr double us_per_ms = 1e3;
  constexpr double bytes_per_mb = 1e6;
  std::vector<std::string> accuracies;
  for (const auto& [key, value] : results) {
    if (key.starts_with("accuracy")) accuracies.push_back(fmt::format("{} {:.4g}", key, value));
  }
  if (!accuracies.empty()) deployment.notes.fact("TI's own evaluation, from result.yaml: {}.", join(accuracies, ", "));
  const auto figure = [&](const char* key) { return results.contains(key) ? results.at(key) : 0; };
  const double total_ms = figure("infer_time_core_ms");
  if (total_ms <= 0) return;
  // Emulation on a PC has a total too, but no counters of the accelerator.
  if (figure("infer_time_subgraph_ms") <= 0) {
    deployment.notes.gap(
        "result.yaml has {:.4g} ms for a frame, with none of it on the accelerator. That is a PC's emulation or a run "
        "without offload, so it is not among the times.",
        total_ms);
    return;
  }
  deployment.notes.fact(
      "On the board, by result.yaml: {:.4g} ms for a frame, {:.4g} ms of it in the subgraphs, and {:.4g} MB of DDR "
      "traffic.",
      total_ms, figure("infer_time_subgraph_ms"), figure("ddr_transfer_mb"));
  std::erase_if(deployment.totals, [](const Timing& total) { return total.source == time_source::measured; });
  Timing total{.source = time_source::measured, .time_us = total_ms * us_per_ms};
  if (figure("ddr_transfer_mb") > 0) total.memory_bytes["DDR"] = figure("ddr_transfer_mb") * bytes_per_mb;
  deployment.totals.insert(deployment.totals.begin(), total);
}

}  // namespace layerscope::tidl
