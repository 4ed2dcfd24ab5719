#include "backends/tflite/vela_estimate.h"

#include <fmt/format.h>

#include <algorithm>

#include <set>

#include "backends/tflite/vela_files.h"
#include "base/error.h"
#include "base/text.h"
#include "target/placement.h"

namespace layerscope::vela {
namespace {

// Vela writes through this many reshapes, slices and joins at most.
constexpr int farthest_operator = 4;

// Vela mostly spells CONV_2D as Conv2D.
bool is_same_type(const std::string& source, const std::string& type) {
  static const std::map<std::string, std::string> other_names = {{"sigmoid", "logistic"},
                                                                 {"avgpool", "averagepool2d"},
                                                                 {"maxpool", "maxpool2d"},
                                                                 {"concat", "concatenation"},
                                                                 {"transposeconv2d", "transposeconv"},
                                                                 {"conv2dbias", "conv2d"},
                                                                 {"depthwiseconv2dbias", "depthwiseconv2d"},
                                                                 {"variable", "varhandle"},
                                                                 {"variableread", "readvariable"},
                                                                 {"variablewrite", "assignvariable"},
                                                                 {"matmul", "batchmatmul"},
                                                                 {"reducesum", "sum"}};
  const std::string name = replace_all(to_lower(source), "_", "");
  const std::string wanted = replace_all(to_lower(type), "_", "");
  return name == wanted || (other_names.contains(name) && other_names.at(name) == wanted);
}

// Finds the operator of each row, from the tensor that it names and the type that it states.
class RowMatcher {
 public:
  explicit RowMatcher(const TfliteModel& model) : model_(&model), jobs_(model.operators.size()) {
    for (const TfliteTensor& tensor : model.tensors) {
      if (!tensor.is_constant) tensors_.emplace(tensor.name_in_file, tensor.index);
    }
    for (size_t i = 0; i < model.operators.size(); ++i) {
      for (const size_t tensor : model.operators[i].outputs) makers_[tensor] = i;
      for (const size_t tensor : model.operators[i].inputs) readers_[tensor].insert(i);
    }
  }

  // Vela's own tensors have a suffix on the name that they come from, or just a number.
  std::optional<size_t> tensor_of(const Row& row) const {
    for (std::string name = row.tensor;; name.resize(name.rfind('_'))) {
      if (tensors_.contains(name)) return tensors_.at(name);
      if (name.find('_') == std::string::npos) return std::nullopt;
    }
  }

  // A job that Vela fused, or that writes into a join, names a later tensor. A step inside an operator names its input.
  std::optional<size_t> match(const Row& row, size_t tensor) {
    std::set<size_t> ring = makers_of({tensor});
    for (int distance = 0; distance <= farthest_operator; ++distance) {
      if (const std::optional<size_t> found = pick(row, ring)) return found;
      if (const auto found = distance == 1 ? pick(row, readers_[tensor]) : std::nullopt) return found;
      std::vector<size_t> inputs;
      for (const size_t i : ring) std::ranges::copy(model_->operators[i].inputs, std::back_inserter(inputs));
      ring = makers_of(inputs);
    }
    return std::nullopt;
  }

  std::set<std::string> doubtful;

 private:
  std::set<size_t> makers_of(const std::vector<size_t>& tensors) const {
    std::set<size_t> found;
    for (const size_t tensor : tensors) {
      if (makers_.contains(tensor)) found.insert(makers_.at(tensor));
    }
    return found;
  }

  // Where several fit, each takes the next job of a kind.
  std::optional<size_t> pick(const Row& row, std::set<size_t> among) {
    std::erase_if(among, [&](size_t i) { return !is_same_type(row.source, model_->operators[i].type); });
    if (among.empty()) return std::nullopt;
    const size_t chosen = *std::ranges::min_element(among, {}, [&](size_t i) { return jobs_[i].count(row.job); });
    jobs_[chosen].insert(row.job);
    if (among.size() > 1) doubtful.insert(model_->operators[chosen].name);
    return chosen;
  }

  const TfliteModel* model_;
  std::map<std::string, size_t> tensors_;
  std::map<size_t, size_t> makers_;
  std::map<size_t, std::set<size_t>> readers_;
  std::vector<std::multiset<std::string>> jobs_;
};

void add_cycles(std::vector<Timing>& times, const Row& row, const Summary& summary) {
  if (times.empty()) times.push_back({.source = time_source::compiler_estimate});
  Timing& timing = times.front();
  timing.cycles = timing.cycles.value_or(0) + row.cycles;
  timing.kernel_cycles = timing.kernel_cycles.value_or(0) + row.npu_cycles;
  timing.io_cycles = timing.io_cycles.value_or(0) + row.memory_cycles;
  if (summary.clock_hz) timing.time_us = *timing.cycles / *summary.clock_hz * 1e6;
}

void apply_rows(const TfliteModel& model, const std::vector<Row>& rows, const Summary& summary,
                const std::string& origin, Deployment& deployment) {
  RowMatcher matcher(model);
  const auto named = std::ranges::count_if(rows, [&](const Row& row) { return matcher.tensor_of(row).has_value(); });
  if (named * 3 <= std::ssize(rows)) fail("{}: few of its rows name a tensor of this model", origin);
  std::vector<Layer> strays;
  std::map<std::string, std::pair<double, Spill>> waits;  // By layer: the cycles of its jobs that wait, and for what.

  for (auto row = rows.begin(); row != rows.end(); ++row) {
    const auto anchor =
        std::find_if(row, rows.end(), [&](const Row& later) { return matcher.tensor_of(later).has_value(); });
    const auto index = anchor == rows.end() ? std::nullopt : matcher.match(*row, *matcher.tensor_of(*anchor));
    const std::string stray = fmt::format("({} in row {})", row->source, row - rows.begin() + 1);
    Layer& layer =
        index ? deployment.layers.at(*index) : strays.emplace_back(Layer{.name = stray, .type = row->source});
    if (layer.placement != placement::cpu) layer.placement = row->on_cpu ? placement::cpu : placement::accelerator;
    if (row->on_cpu) {
      layer.reason = "Vela left it on the CPU, and says why as it compiles";
      continue;
    }
    add_cycles(layer.times, *row, summary);
    // Flash holds only weights, and the SRAM is as near as data can be.
    auto& [cycles, spill] = waits[layer.name];
    if (row->memory_cycles > row->npu_cycles && row->memory != "sram") {
      cycles += row->cycles;
      spill = row->memory.ends_with("flash") ? Spill{true, "flash"} : Spill{false, "DRAM"};
    }
    layer.times.front().spill = 2 * cycles > layer.times.front().cycles ? std::optional(spill) : std::nullopt;
    add_cycles(deployment.totals, *row, summary);
  }
  // An operator without a row costs nothing: the NPU's layer beside it does its work.
  for (Layer& layer : deployment.layers) layer.placement = layer.placement.value_or(placement::accelerator);
  number_subgraphs(deployment.layers);
  deployment.layers.insert(deployment.layers.end(), strays.begin(), strays.end());
  deployment.device = summary.accelerator;
  deployment.notes.fact("Placement and cycles are Vela's estimates, from {}. They leave out the CPU's work.", origin);
  if (!matcher.doubtful.empty()) {
    deployment.notes.guess("Vela's table does not tell {} apart; their rows were taken in order.",
                           list_some({matcher.doubtful.begin(), matcher.doubtful.end()}));
  }
  if (!strays.empty())
    deployment.notes.gap("Of Vela's rows, {} fit no operator, and are layers of their own.", strays.size());
}

}  // namespace

void add_estimate(const TfliteModel& model, const Path& path, Deployment& deployment) {
  const std::optional<Files> files = find_files(path);
  if (!files) return;
  // The user did not name these files, so a bad one must not end the run.
  try {
    Summary summary;
    if (files->summaries.size() == 1) {
      summary = parse_summary(read_text(files->summaries[0]), files->summaries[0].string());
    } else {
      deployment.notes.gap(
          "Vela's cycles are not given as times: that takes one summary CSV beside them, and there are {}.",
          files->summaries.size());
    }
    const std::string origin = files->layers.string();
    apply_rows(model, parse_layers(read_text(files->layers), origin), summary, origin, deployment);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    deployment.notes.gap("Vela's estimates were left out. {}", error.what());
  }
}

}  // namespace layerscope::vela
