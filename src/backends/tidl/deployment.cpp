#include "backends/tidl/deployment.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "backends/tidl/layer_mapping.h"
#include "backends/tidl/layer_work.h"
#include "backends/tidl/measured.h"
#include "backends/tidl/source_graph.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

constexpr int64_t default_tensor_bits = 8;

// The importer also remarks on nodes that it accepts, and then leaves some of those on the CPU all the same.
std::string refusal_of(const SourceNode& node, const Artifacts& artifacts) {
  if (!artifacts.session.offload) return "tidl_offload is false";
  if (artifacts.from_tvm) {
    return artifacts.session.generates_dsp_code ? "TVM left it outside TIDL; it runs as generated C7x code"
                                                : "TVM left it outside TIDL, and records no reason";
  }
  if (node.remark.empty()) return "It is in no subgraph, and TI's tools recorded no reason";
  const bool accepted = node.remark.find("] SUPPORTED") != std::string::npos;
  return accepted ? "TIDL supports it but put it in no subgraph: check the deny lists and max_num_subgraphs"
                  : node.remark;
}

class DeploymentBuilder {
 public:
  DeploymentBuilder(const Artifacts& artifacts, const Traces& traces, const std::optional<DeviceProfile>& profile,
                    const DeploymentRequest& request)
      : artifacts_(artifacts),
        traces_(traces),
        profile_(profile),
        request_(request),
        graph_(place_nodes(artifacts, request)),
        layer_of_node_(graph_.nodes.size()) {}

  Deployment build() {
    result_.device = artifacts_.session.device;
    result_.declared_task = artifacts_.session.task;
    if (artifacts_.session.version) result_.compiler = "TIDL " + *artifacts_.session.version;
    result_.notes = graph_.notes;
    // Each subgraph comes where its first node is.
    std::set<int64_t> added;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const SourceNode& node = graph_.nodes[i];
      if (node.subgraph && added.insert(*node.subgraph).second) add_net(artifacts_.nets[*node.subgraph]);
      if (node.placed && !node.subgraph) add_node_layer(i);
    }
    for (const Net& net : artifacts_.nets) {
      if (!added.contains(net.id)) add_net(net);
    }
    std::ranges::sort(result_.subgraphs, {}, &Subgraph::id);
    link_across_borders();
    count_acceleration();
    add_totals();
    add_recorded_results(artifacts_.session.results, result_);
    return std::move(result_);
  }

 private:
  size_t add_layer(Layer layer, const std::vector<size_t>& nodes) {
    const std::string wanted = layer.name;
    for (int copy = 2; !names_.insert(layer.name).second; ++copy) layer.name = fmt::format("{} #{}", wanted, copy);
    for (const size_t node : nodes) {
      layer_of_node_[node] = result_.layers.size();
      if (graph_.is_shown) layer.nodes.push_back(graph_.nodes[node].name);
    }
    result_.layers.push_back(std::move(layer));
    return result_.layers.size() - 1;
  }

  // A node on the CPU, or one of a subgraph whose own files are missing.
  void add_node_layer(size_t place) {
    const SourceNode& node = graph_.nodes[place];
    Layer layer{.name = node.name,
                .type = node.op,
                .placement = node.subgraph ? placement::accelerator : placement::cpu,
                .subgraph = node.subgraph,
                .shape = node.shape,
                .macs = node.macs,
                .parameters = node.parameters};
    if (!node.subgraph) layer.reason = refusal_of(node, artifacts_);
    if (!artifacts_.session.offload) layer.fallback = Fallback::no_accelerator;
    if (graph_.is_shown) layer.tensor = node.outputs[0];
    read_tensors_[add_layer(std::move(layer), {place})] = node.inputs;
  }

  const Region* traced_region(const Net& net, const NetLayer& layer) const {
    const auto name = traces_.names.find({net.id, layer.index});
    const auto region = name == traces_.names.end() ? request_.regions.end() : request_.regions.find(name->second);
    return region == request_.regions.end() ? nullptr : &region->second;
  }

  Layer describe_layer(const Net& net, const NetLayer& layer, int64_t bits) const {
    Layer described{.name = layer.tensor,
                    .type = layer.type,
                    .id = layer.index,
                    .placement = placement::accelerator,
                    .subgraph = net.id,
                    .encoding = layer.encoding,
                    .macs = layer.macs,
                    .parameters = weight_count(layer),
                    .attributes = layer.attributes,
                    .times = layer.times,
                    .geometry = layer.geometry};
    // A bare number would be taken for the layer's own.
    if (layer.tensor.empty()) described.name = fmt::format("layer {}", layer.index);
    if (parse_int(layer.tensor)) described.name = fmt::format("layer {} ({})", layer.index, layer.tensor);
    if (layer.is_data())
      described.name += fmt::format(" ({} subgraph {})", layer.is_input() ? "into" : "out of", net.id);
    described.shape = layer.shape;
    if (layer.dtype) described.bits = bit_width(*layer.dtype);
    if (layer.data_id) described.attributes["data id"] = std::to_string(*layer.data_id);
    if (profile_ && profile_->accelerator && request_.timing && layer.shape && !layer.is_data()) {
      described.times.push_back(roofline(*profile_, work_of(layer, net, bits)));
    }
    return described;
  }

  void add_net_layers(const Net& net, int64_t bits) {
    std::map<int64_t, std::string> paired;
    for (const NetLayer& layer : net.layers) {
      const Region* region = traced_region(net, layer);
      if (region != nullptr && graph_.is_shown) paired[layer.index] = region->tensor;
    }
    const std::vector<LayerSource> sources = map_layers(net, graph_.nodes, paired, artifacts_.from_tvm);
    const size_t first = result_.layers.size();
    std::set<std::string> shown_tensors;
    for (size_t i = 0; i < sources.size(); ++i) {
      const NetLayer& layer = net.layers[i];
      const LayerSource& source = sources[i];
      Layer described = describe_layer(net, layer, bits);
      if (!graph_.is_shown) {
        if (const Region* region = traced_region(net, layer)) {
          described.tensor = region->tensor;
          // What comes before the conversion of a subgraph's input ran on the CPU.
          if (!net.is_entry(layer)) described.nodes = region->nodes;
        }
      } else if (source.tensor && !layer.is_data() && shown_tensors.insert(*source.tensor).second) {
        described.tensor = source.tensor;
      }
      guessed_layers_ += source.guessed ? 1 : 0;
      if (source.guessed) described.attributes["tied to its nodes by"] = "type, size and order";
      const size_t place = add_layer(std::move(described), source.nodes);
      if (layer.is_input())
        read_tensors_[place] = source.tensor ? std::vector{*source.tensor} : tensors_entering(graph_.nodes, net.id);
      if (layer.is_output() && source.tensor) exits_[*source.tensor] = place;
    }
    for (size_t i = 0; i < net.layers.size(); ++i) {
      for (const int64_t id : net.layers[i].inputs) {
        const NetLayer* source = net.producer(id);
        if (source == nullptr) continue;
        result_.layers[first + i].inputs.push_back(result_.layers[first + (source - net.layers.data())].name);
      }
    }
  }

  void add_net(const Net& net) {
    Subgraph subgraph{.id = net.id, .name = net.name, .bits = net.bits() ? net.bits() : artifacts_.session.bits};
    const int64_t bits = std::clamp<int64_t>(subgraph.bits.value_or(default_tensor_bits), 1, 64);
    const size_t first = result_.layers.size();
    add_net_layers(net, bits);
    if (!subgraph.bits && profile_ && !net.layers.empty()) {
      result_.notes.guess("The width of subgraph {} is not known; its roofline assumes {} bits.", net.id, bits);
    }
    if (net.layers.empty()) {
      result_.notes.gap(
          "The layers of subgraph {} are not known, so its nodes stand for them. They are in artifacts/tempDir, which "
          "packaging drops.",
          net.id);
      for (size_t i = 0; i < graph_.nodes.size(); ++i) {
        if (graph_.nodes[i].subgraph == net.id) add_node_layer(i);
      }
    }
    subgraph.layers = static_cast<int64_t>(result_.layers.size() - first);
    for (size_t i = first; i < result_.layers.size(); ++i) {
      if (const auto macs = result_.layers[i].macs) subgraph.macs = subgraph.macs.value_or(0) + *macs;
    }
    for (const NetLayer& layer : net.layers) {
      const NetLayer* data = layer.is_output() ? net.producer(layer.inputs[0]) : &layer;
      if (!layer.is_data() || data == nullptr || !data->shape) continue;
      std::optional<int64_t>& bytes = layer.is_input() ? subgraph.input_bytes : subgraph.output_bytes;
      bytes = bytes.value_or(0) + output_bytes(*data, bits);
    }
    result_.subgraphs.push_back(std::move(subgraph));
  }

  void link_across_borders() {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!layer_of_node_[i]) continue;
      for (const std::string& output : graph_.nodes[i].outputs) exits_.try_emplace(output, *layer_of_node_[i]);
    }
    for (const auto& [reader, tensors] : read_tensors_) {
      std::vector<std::string>& inputs = result_.layers[reader].inputs;
      for (const std::string& tensor : tensors) {
        const auto source = exits_.find(tensor);
        if (source == exits_.end()) continue;
        const std::string& name = result_.layers[source->second].name;
        if (std::ranges::count(inputs, name) == 0) inputs.push_back(name);
      }
    }
  }

  void count_acceleration() {
    if (artifacts_.nodes.empty() && (graph_.nodes.empty() || !artifacts_.nets.empty())) return;
    Acceleration& counts = result_.acceleration.emplace();
    std::vector<std::string> absent;
    double macs = 0;
    double accelerated_macs = 0;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const SourceNode& node = graph_.nodes[i];
      if (!node.placed && !layer_of_node_[i]) {
        absent.push_back(node.name);
        continue;
      }
      const bool accelerated = node.subgraph || !node.placed;
      ++counts.nodes;
      counts.accelerated_nodes += accelerated ? 1 : 0;
      macs += static_cast<double>(node.macs.value_or(0));
      if (accelerated) accelerated_macs += static_cast<double>(node.macs.value_or(0));
    }
    if (macs > 0) counts.mac_share = accelerated_macs / macs;
    if (absent.empty()) return;
    result_.notes.gap("The artifacts do not mention {} ({}), which TI's tools may have simplified away.",
                      count_of(absent.size(), "node"), list_some(absent, 3));
  }

  void note_untimed_subgraphs(const std::string& source) {
    std::vector<std::string> untimed;
    for (const Subgraph& subgraph : result_.subgraphs) {
      const auto is_timed = [&](const Layer& layer) {
        return layer.subgraph == subgraph.id && std::ranges::count(layer.times, source, &Timing::source) > 0;
      };
      if (std::ranges::none_of(result_.layers, is_timed)) untimed.push_back(std::to_string(subgraph.id));
    }
    if (untimed.empty()) return;
    result_.notes.gap("The total time ({}) is too low: it has nothing for subgraph {}.", replace_all(source, "_", " "),
                      join(untimed, ", "));
  }

  void add_totals() {
    Notes& notes = result_.notes;
    for (const char* source : {time_source::measured, time_source::compiler_estimate, time_source::roofline}) {
      if (std::optional<Timing> total = total_time(result_.layers, source)) {
        result_.totals.push_back(std::move(*total));
        note_untimed_subgraphs(source);
      }
    }
    mark_roofline_outliers(result_.layers);
    if (total_time(result_.layers, time_source::roofline)) notes.fact("{}", roofline_note(*profile_));
    const auto on_cpu =
        std::ranges::count(result_.layers, std::optional<std::string>(placement::cpu), &Layer::placement);
    if (on_cpu > 0 && !result_.totals.empty()) {
      notes.gap("The layers' times leave out the {} outside the subgraphs, which TI's tools do not time.",
                count_of(on_cpu, "node"));
    }
    if (guessed_layers_ > 0) {
      notes.guess("TVM renamed the layers, so {} tied to nodes by type, size and order. Traces would settle it.",
                  count_of(guessed_layers_, "layer") + (guessed_layers_ == 1 ? " is" : " are"));
    }
  }

  const Artifacts& artifacts_;
  const Traces& traces_;
  const std::optional<DeviceProfile>& profile_;
  const DeploymentRequest& request_;
  const SourceGraph graph_;
  Deployment result_;
  std::set<std::string> names_;
  size_t guessed_layers_ = 0;
  // These three hold places in `result_.layers`.
  std::vector<std::optional<size_t>> layer_of_node_;
  std::map<size_t, std::vector<std::string>> read_tensors_;  // The source tensors that a layer takes from outside.
  std::map<std::string, size_t> exits_;                      // The layer from which others read a source tensor.
};

}  // namespace

Deployment describe_deployment(const Artifacts& artifacts, const Traces& traces,
                               const std::optional<DeviceProfile>& profile, const DeploymentRequest& request) {
  return DeploymentBuilder(artifacts, traces, profile, request).build();
}

}  // namespace layerscope::tidl
