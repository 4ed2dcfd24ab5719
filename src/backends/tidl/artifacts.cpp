#include "backends/tidl/artifacts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "backends/tidl/partition_files.h"
#include "backends/tidl/relay.h"
#include "backends/tidl/timing_files.h"
#include "base/error.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

// Enough for the headings of a table.
constexpr size_t heading_bytes = 4096;
// The count in a damaged file must not allocate without bound; real models have a few thousand nodes.
constexpr int64_t most_nodes = int64_t{1} << 20;

struct LayerFile {
  const char* ending;
  std::vector<NetLayer> (*parse)(std::string_view, const std::string&);
};

// The most trustworthy first: the log shortens long names.
constexpr std::array<LayerFile, 4> layer_files = {{{"_net.bin.layer_info.txt", parse_layer_info},
                                                   {"_net.bin.html", parse_net_drawing},
                                                   {"_net.bin.svg", parse_net_drawing},
                                                   {"_net.bin_netLog.txt", parse_net_log}}};

// Reads a file that the rest can do without.
void read_optional(const Path& file, Artifacts& artifacts,
                   const std::function<void(std::string_view text, const std::string& origin)>& use) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return;
  try {
    use(read_text(file), file.string());
  } catch (const Error& error) {
    artifacts.notes.gap("Left out {}", error.what());
  }
}

std::vector<std::string> net_names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const Path& file : files_ending(folder, "")) {
    std::string name = file.filename().string();
    const size_t end = name.rfind("_net.bin");
    if (end == std::string::npos) continue;
    name.resize(end);
    if (name.ends_with("_tidl")) name.resize(name.rfind('_'));
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

// Old tools name a subgraph after its outputs, and archives replace characters such as ':' in its files' names.
std::string name_on_disk(const std::string& name, const std::vector<std::string>& on_disk) {
  const auto letters = [](std::string text) {
    std::erase_if(text, [](unsigned char c) { return std::isalnum(c) == 0; });
    return text;
  };
  if (std::ranges::count(on_disk, name) > 0) return name;
  const auto found = std::ranges::find(on_disk, letters(name), letters);
  return found != on_disk.end() ? *found : replace_all(name, "/", "_");
}

void read_layers(Net& net, Artifacts& artifacts) {
  std::map<int64_t, NetLayer> layers;
  for (const LayerFile& kind : layer_files) {
    for (const char* infix : {"_tidl", ""}) {
      const Path file = artifacts.folder.temporary / (net.name + infix + kind.ending);
      read_optional(file, artifacts, [&](std::string_view text, const std::string& origin) {
        for (const NetLayer& layer : kind.parse(text, origin)) {
          layers.try_emplace(layer.index, layer).first->second.complete_from(layer);
        }
      });
    }
  }
  // The layers that stand for outputs make no data: they repeat id 0, and the name that goes with it.
  std::set<int64_t> made;
  for (auto& [index, layer] : layers) {
    const bool repeats = layer.data_id && !made.insert(*layer.data_id).second;
    if (repeats || layer.is_output()) layer.data_id.reset();
    if (repeats && layer.type.empty()) continue;
    if (const NetLayer* source = layer.is_output() ? net.producer(layer.inputs[0]) : nullptr) {
      layer.tensor = source->tensor;
      layer.shape = source->shape;
    }
    net.layers.push_back(std::move(layer));
  }
}

void read_nets(std::vector<std::string> names, Artifacts& artifacts) {
  std::vector<std::string> on_disk = net_names_in(artifacts.folder.temporary);
  if (names.empty()) names = on_disk;
  for (const SourceNode& node : artifacts.nodes) {
    while (node.subgraph >= std::ssize(names)) names.push_back(fmt::format("subgraph_{}", names.size()));
  }
  for (const std::string& name : names) {
    Net net{.id = std::ssize(artifacts.nets), .name = name_on_disk(name, on_disk)};
    read_layers(net, artifacts);
    artifacts.nets.push_back(std::move(net));
  }
}

void add_encodings(Artifacts& artifacts) {
  for (const Path& place : std::set{artifacts.folder.root / "model", artifacts.folder.root}) {
    for (const Path& file : files_ending(place, "qparams.prototxt")) {
      read_optional(file, artifacts, [&](std::string_view text, const std::string& origin) {
        std::map<std::pair<std::string, std::string>, NetLayer> listed;
        for (const NetLayer& layer : parse_quantization_parameters(text, origin)) {
          listed.emplace(std::pair{layer.tensor, layer.type}, layer);
        }
        for (Net& net : artifacts.nets) {
          for (NetLayer& layer : net.layers) {
            const auto found = listed.find({layer.tensor, layer.type});
            if (found != listed.end()) layer.complete_from(found->second);
          }
        }
      });
    }
  }
}

std::optional<int64_t> bits_from_volumes(const Estimate& estimate, const Net& net) {
  double bytes = 0;
  double elements = 0;
  for (const NetLayer& layer : net.layers) {
    if (layer.is_data() || layer.is_conversion() || !layer.shape) continue;
    bytes += estimate.layers.at(layer.index).output_bytes;
    elements += static_cast<double>(element_count(*layer.shape));
  }
  if (bytes == 0) return std::nullopt;
  return bytes < 1.5 * elements ? 8 : 16;
}

void add_estimate(Estimate estimate, Net& net, const std::string& origin) {
  const auto has_row = [&](const NetLayer& layer) { return layer.is_data() || estimate.layers.contains(layer.index); };
  if (!std::ranges::all_of(net.layers, has_row) || estimate.layers.size() > net.layers.size()) {
    fail("{}: found {}, expected one for each of the {} layers of {}", origin, count_of(estimate.layers.size(), "row"),
         net.layers.size(), net.name);
  }
  net.estimated_bits = bits_from_volumes(estimate, net);
  for (NetLayer& layer : net.layers) {
    const auto row = estimate.layers.find(layer.index);
    if (row == estimate.layers.end()) continue;
    layer.times = {std::move(row->second.timing)};
    layer.attributes.merge(row->second.attributes);
    layer.geometry = row->second.geometry;
  }
}

void add_estimates(Artifacts& artifacts) {
  std::map<size_t, Path> used;  // By subgraph. A file's name holds the settings, so a second build leaves a second one.
  for (const Path& file : list_tree(artifacts.folder.temporary)) {
    if (extension_of(file) != ".csv") continue;
    // The name counts too, so that a damaged estimate is reported.
    const bool has_usual_name = glob_match("*_DSP*_FRQ*", file.filename().string());
    if (!has_usual_name && !looks_like_estimate(decode_text(read_head(file, heading_bytes)))) continue;
    read_optional(file, artifacts, [&](std::string_view text, const std::string& origin) {
      const auto named = artifacts.net_named_in(file.lexically_relative(artifacts.folder.temporary).string());
      if (!named && artifacts.nets.size() != 1) fail("{}: its name does not say which subgraph it is for", origin);
      const Estimate estimate = parse_estimate(text, origin);
      const size_t net = named ? named->first : 0;
      if (used.contains(net))
        fail("{}: {} is an estimate of the same subgraph; delete the one that is stale", origin, used[net].string());
      add_estimate(estimate, artifacts.nets[net], origin);
      used[net] = file;
      artifacts.compiler_settings = estimate.settings;
    });
  }
}

// The list has no tensor names. The layers have some, which exporters make from the node's name.
std::vector<SourceNode> nodes_with_tensors(const std::vector<ListedNode>& listed, const std::vector<Net>& nets) {
  std::set<std::string> known;
  for (const Net& net : nets) {
    for (const NetLayer& layer : net.layers) known.insert(layer.source_tensor());
  }
  std::vector<SourceNode> nodes;
  for (const ListedNode& node : listed) {
    const std::string exported = node.name + "_output_0";
    std::vector<std::string> outputs = node.graph_outputs;
    if (outputs.empty()) outputs = {known.contains(exported) ? exported : node.name};
    nodes.push_back({.name = node.name, .op = node.op, .outputs = outputs, .remark = node.remark});
  }
  for (size_t i = 0; i < listed.size(); ++i) {
    if (!listed[i].graph_input.empty()) nodes[i].inputs.push_back(listed[i].graph_input);
    for (const int64_t producer : listed[i].producers) nodes[i].inputs.push_back(nodes[producer].outputs[0]);
  }
  return nodes;
}

void read_onnx_runtime_folder(Artifacts& artifacts) {
  const Path allowed_file = artifacts.folder.artifacts / "allowedNode.txt";
  const auto allowed = parse_allowed_nodes(read_text(allowed_file), allowed_file.string());
  PartitionMetadata metadata;
  read_optional(
      artifacts.folder.artifacts / "onnxrtMetaData.txt", artifacts,
      [&](std::string_view text, const std::string& origin) { metadata = parse_partition_metadata(text, origin); });
  std::vector<ListedNode> listed;
  read_optional(artifacts.folder.temporary / "graphvizInfo.txt", artifacts,
                [&](std::string_view text, const std::string& origin) { listed = parse_node_list(text, origin); });

  artifacts.nodes_are_named = !listed.empty();
  int64_t count = listed.empty() ? metadata.node_count.value_or(0) : std::ssize(listed);
  if (listed.empty() && !metadata.node_count) {
    for (const std::vector<int64_t>& indices : allowed) {
      for (const int64_t index : indices) count = std::max(count, std::min(index, most_nodes) + 1);
    }
    artifacts.notes.gap("The artifacts do not say how many nodes the model has, so its last ones may be missing.");
  }
  for (int64_t i = std::ssize(listed); i < std::min(count, most_nodes); ++i) {
    listed.push_back({.name = fmt::format("node {}", i)});
  }

  std::vector<std::string> names = metadata.subgraph_names;
  if (names.empty()) {
    names = net_names_in(artifacts.folder.temporary);
    if (names.size() > 1 && !names[0].starts_with("subgraph_")) {
      fail("{}: found no subgraph names, which alone say whose files are whose; compile the model again",
           (artifacts.folder.artifacts / "onnxrtMetaData.txt").string());
    }
  }
  for (size_t i = names.size(); i < allowed.size(); ++i) names.push_back(fmt::format("subgraph_{}", i));
  // A folder that is compiled into twice keeps the files of subgraphs that are gone.
  names.resize(allowed.size());
  if (!names.empty()) read_nets(names, artifacts);
  artifacts.nodes = nodes_with_tensors(listed, artifacts.nets);
  for (int64_t subgraph = 0; subgraph < std::ssize(allowed); ++subgraph) {
    for (const int64_t index : allowed[subgraph]) {
      if (index >= std::ssize(listed)) {
        fail("{}: found node {}, but the model has {}; compile it again into an empty folder", allowed_file.string(),
             index, count_of(listed.size(), "node"));
      }
      artifacts.nodes[index].subgraph = subgraph;
    }
  }
}

}  // namespace

const NetLayer* Net::producer(int64_t data_id) const {
  // Nearly always a layer's data id is its index.
  if (data_id >= 0 && data_id < std::ssize(layers) && layers[data_id].data_id == data_id) return &layers[data_id];
  const auto found = std::ranges::find(layers, std::optional(data_id), &NetLayer::data_id);
  return found == layers.end() ? nullptr : &*found;
}

bool Net::is_entry(const NetLayer& layer) const {
  const NetLayer* source = layer.is_conversion() && !layer.inputs.empty() ? producer(layer.inputs[0]) : &layer;
  return source != nullptr && source->is_input();
}

std::optional<int64_t> Net::bits() const {
  std::map<int64_t, int> counts;
  for (const NetLayer& layer : layers) {
    if (layer.dtype && !layer.is_data() && !layer.is_conversion()) ++counts[bit_width(*layer.dtype)];
  }
  if (counts.empty()) return estimated_bits;
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

std::optional<std::pair<size_t, std::string>> Artifacts::net_named_in(const std::string& file_name) const {
  const std::string text = "_" + file_name;
  std::optional<std::pair<size_t, std::string>> best;
  size_t longest = 0;
  for (size_t i = 0; i < nets.size(); ++i) {
    for (const std::string& name : {nets[i].name, fmt::format("subgraph_{}", i), fmt::format("subgraph{}", i)}) {
      for (const char* after : {"_", "."}) {
        const size_t at = text.find((name.starts_with('_') ? "" : "_") + name + after);
        if (at == std::string::npos || name.size() <= longest) continue;
        longest = name.size();
        best = {i, text.substr(text.find(name, at) + name.size())};
      }
    }
  }
  return best;
}

std::vector<std::string> tensors_entering(const std::vector<SourceNode>& nodes, int64_t subgraph) {
  std::set<std::string> read;
  for (const SourceNode& node : nodes) {
    if (node.subgraph == subgraph) read.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const SourceNode& node : nodes) {
    if (node.subgraph != subgraph) continue;
    for (const std::string& output : node.outputs) read.erase(output);
  }
  return {read.begin(), read.end()};
}

Artifacts read_artifacts(const WorkFolder& folder) {
  Artifacts artifacts{.folder = folder};
  artifacts.session = read_recorded_session(folder, artifacts.notes);
  const Path relay_file = folder.temporary / "relay_graph.partitioned.txt";
  std::error_code ignored;
  if (std::filesystem::exists(relay_file, ignored)) {
    artifacts.from_tvm = true;
    artifacts.nodes = parse_relay(read_text(relay_file), relay_file.string());
    read_nets({}, artifacts);
  } else if (std::filesystem::exists(folder.artifacts / "allowedNode.txt", ignored)) {
    read_onnx_runtime_folder(artifacts);
  } else if (artifacts.session.offload) {
    read_nets({}, artifacts);
    if (artifacts.nets.empty()) {
      fail(
          "{}: found neither allowedNode.txt nor tempDir/relay_graph.partitioned.txt, nor any subgraph's files; "
          "check that the compilation finished, and that tempDir was kept",
          folder.artifacts.string());
    }
    artifacts.notes.gap(
        "There is no allowedNode.txt and no tempDir/relay_graph.partitioned.txt, so what runs outside the subgraphs is "
        "not known.");
  }
  add_encodings(artifacts);
  add_estimates(artifacts);
  return artifacts;
}

}  // namespace layerscope::tidl
