#include "commands/add_roofline.h"

#include <algorithm>

#include "backends/builtin/options.h"
#include "hardware/roofline.h"
#include "model/view.h"

namespace layerscope {
namespace {

bool is_roofline(const Timing& timing) { return timing.source == time_source::roofline; }

double elements_of(const std::optional<Shape>& shape) {
  double count = shape && is_fixed(*shape) ? 1 : 0;
  for (const int64_t size : shape.value_or(Shape{})) count *= static_cast<double>(size);
  return count;
}

// Reads each layer's work from what the target says of it, and where that is silent from its source nodes.
class WorkReader {
 public:
  explicit WorkReader(const Result& result) : nodes_(result.graph) {
    for (const Layer& layer : result.layers) layers_[layer.name] = &layer;
    for (const auto* table : {&result.inputs, &result.tensors}) {
      for (const TensorRow& row : *table) rows_[row.name] = &row;
    }
  }

  Work work_of(const Layer& layer, Precision fallback) const {
    const std::vector<const GraphNode*> nodes = nodes_.of(layer);
    Work work{.precision = precision_of(layer, nodes, fallback), .on_cpu = layer.placement == placement::cpu};
    if (work.on_cpu && !layer.bits) work.precision = Precision::float32;
    if (!nodes.empty() && std::ranges::all_of(nodes, [](const GraphNode* node) { return is(node->op, trait::view); }))
      return work;
    int64_t macs = 0;
    int64_t parameters = 0;
    for (const GraphNode* node : nodes) {
      macs += node->macs;
      parameters += node->parameters;
    }
    const double width = bit_width(work.precision) / 8.0;
    work.macs = static_cast<double>(layer.macs.value_or(macs));
    work.weight_bytes = static_cast<double>(layer.parameters.value_or(parameters)) * width;
    work.geometry = layer.geometry;
    work.input_bytes = input_elements(layer, nodes) * width;
    work.output_bytes =
        (layer.shape || nodes.empty() ? elements_of(layer.shape) : elements(nodes.back()->outputs)) * width;
    return nodes.size() == 1 ? leave_out_unread(work, nodes.front()->op) : work;
  }

 private:
  double elements(const std::vector<std::string>& tensors) const {
    double count = 0;
    for (const std::string& tensor : tensors)
      count += rows_.contains(tensor) ? elements_of(rows_.at(tensor)->shape) : 0;
    return count;
  }

  double input_elements(const Layer& layer, const std::vector<const GraphNode*>& nodes) const {
    NameSet seen;
    std::vector<std::string> inputs;
    for (const GraphNode* node : nodes) {
      std::ranges::copy_if(node->inputs, std::back_inserter(inputs),
                           [&](const auto& name) { return seen.insert(name).second; });
      seen.insert(node->outputs.begin(), node->outputs.end());
    }
    double count = elements(inputs);
    if (count > 0) return count;
    for (const std::string& input : layer.inputs)
      count += layers_.contains(input) ? elements_of(layers_.at(input)->shape) : 0;
    return count;
  }

  Precision precision_of(const Layer& layer, const std::vector<const GraphNode*>& nodes, Precision fallback) const {
    std::optional<Encoding> encoding = layer.encoding;
    if (!encoding && !nodes.empty() && !nodes.back()->outputs.empty() && rows_.contains(nodes.back()->outputs[0])) {
      encoding = rows_.at(nodes.back()->outputs[0])->encoding;
    }
    if (!layer.bits && !encoding) return fallback;
    const int64_t bits = layer.bits ? *layer.bits : bit_width(encoding->dtype);
    if (bits != 16) return bits < 16 ? Precision::int8 : Precision::float32;
    return encoding && is_float(encoding->dtype) ? Precision::float16 : Precision::int16;
  }

  SourceNodes nodes_;
  std::map<std::string, const Layer*> layers_;
  std::map<std::string, const TensorRow*> rows_;
};

void add_layers_for_nodes(Result& result) {
  for (const GraphNode& node : result.graph.nodes) {
    Layer& layer = result.layers.emplace_back(Layer{.name = node.name, .type = node.op, .nodes = {node.name}});
    if (!node.outputs.empty()) layer.tensor = node.outputs[0];
    layer.macs = node.macs;
    layer.parameters = node.parameters;
  }
}

void add_geometry(Result& result) {
  std::map<std::string, Geometry> by_node;
  for (const GraphNode& node : result.graph.nodes) {
    if (node.geometry) by_node[node.name] = *node.geometry;
  }
  for (Layer& layer : result.layers) {
    for (const std::string& node : layer.nodes) {
      if (!layer.geometry && by_node.contains(node)) layer.geometry = by_node.at(node);
    }
  }
}

}  // namespace

std::optional<DeviceProfile> profile_of(const Result& result, const Settings& settings) {
  std::optional<std::string> name = setting(settings, builtin_option::device_profile);
  if (!name && result.device) name = find_built_in_profile(*result.device);
  return name ? std::optional(load_profile(*name)) : std::nullopt;
}

void add_roofline(Result& result, const Settings& settings) {
  const std::optional<std::string> name = setting(settings, builtin_option::device_profile);
  if (name && result.layers.empty()) add_layers_for_nodes(result);
  add_geometry(result);
  if (!name) return;

  const DeviceProfile profile = load_profile(*name);
  const WorkReader reader(result);
  bool added = false;
  for (Layer& layer : result.layers) {
    if (std::ranges::any_of(layer.times, is_roofline)) continue;
    layer.times.push_back(roofline(profile, reader.work_of(layer, profile.default_precision())));
    added = true;
  }
  const std::optional<Timing> total = total_time(result.layers, time_source::roofline);
  if (!added || !total) return;

  std::erase_if(result.total_times, is_roofline);
  result.total_times.push_back(*total);
  for (Layer& layer : result.layers) {
    for (Timing& timing : layer.times) {
      if (is_roofline(timing) && total->time_us > 0)
        timing.share = timing.time_us.value_or(0) / total->time_us.value_or(1);
    }
  }
  mark_roofline_outliers(result.layers);
  result.notes.fact("{}", roofline_note(profile));
}

}  // namespace layerscope
