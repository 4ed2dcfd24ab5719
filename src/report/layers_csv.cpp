#include "report/layers_csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "base/csv.h"
#include "base/text.h"

namespace layerscope {
namespace {

using Cells = std::vector<std::string>;

const Cells tensor_columns = {"name",
                              "node",
                              "op",
                              "status",
                              "reason",
                              "target",
                              "paired_by",
                              "flags",
                              "shape",
                              "samples",
                              "sqnr_db",
                              "own_sqnr_db",
                              "impact_db",
                              "cosine",
                              "mse",
                              "max_abs_error",
                              "relative_euclidean",
                              "mean_abs_error",
                              "rms_error_steps",
                              "clipped_share"};
const Cells layer_columns = {"layer", "placement", "subgraph", "time_source", "time_us", "cycles", "reference_time_us"};

Cells tensor_cells(const TensorRow& row) {
  Cells cells = {row.name,
                 row.node.value_or(""),
                 row.op.value_or(""),
                 std::string(to_string(row.status)),
                 row.reason.value_or(""),
                 row.target.value_or(""),
                 std::string(row.paired_by ? to_string(*row.paired_by) : ""),
                 fmt::format("{}", fmt::join(row.flags, " ")),
                 row.shape ? to_string(*row.shape) : "",
                 std::to_string(row.samples)};
  for (const Figure& figure : {row.sqnr_db, row.own_sqnr_db, row.impact_db, row.cosine, row.mse, row.max_abs_error,
                               row.relative_euclidean, row.mean_abs_error, row.rms_error_steps, row.clipped_share}) {
    cells.push_back(csv_number(figure));
  }
  return cells;
}

Cells layer_cells(const Layer* layer) {
  if (layer == nullptr) return Cells(layer_columns.size());
  const Timing none;
  const Timing* target = best_timing(layer->times, "target");
  const Timing* reference = best_timing(layer->times, "reference");
  if (target == nullptr) target = &none;
  return {layer->name,
          layer->placement.value_or(""),
          layer->subgraph ? std::to_string(*layer->subgraph) : "",
          target->source,
          csv_number(target->time_us),
          csv_number(target->cycles),
          csv_number((reference != nullptr ? reference : &none)->time_us)};
}

std::string line(Cells left, const Cells& right) {
  left.insert(left.end(), right.begin(), right.end());
  return csv_line(left);
}

}  // namespace

std::string format_layers_csv(const Result& result) {
  std::unordered_map<std::string, const Layer*> by_tensor;
  for (const Layer& layer : result.layers) {
    if (layer.tensor) by_tensor[*layer.tensor] = &layer;
  }
  std::string text = line(tensor_columns, layer_columns);
  std::vector<bool> listed(result.layers.size());
  for (const auto* rows : {&result.inputs, &result.tensors}) {
    for (const TensorRow& row : *rows) {
      const Layer* layer = by_tensor.contains(row.name) ? by_tensor.at(row.name) : nullptr;
      if (layer != nullptr) listed[layer - result.layers.data()] = true;
      text += line(tensor_cells(row), layer_cells(layer));
    }
  }
  for (size_t index = 0; index < listed.size(); ++index) {
    if (!listed[index]) text += line(Cells(tensor_columns.size()), layer_cells(&result.layers[index]));
  }
  return text;
}

}  // namespace layerscope
