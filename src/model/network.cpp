#include "model/network.h"

#include <algorithm>
#include <unordered_map>

#include "model/edits.h"
#include "model/qdq_reader.h"
#include "model/qdq_writer.h"

namespace layerscope {
namespace {

class Lifter {
 public:
  explicit Lifter(Graph graph) : source_(std::move(graph)), topology_(source_), network_{source_} {}

  Network lift(const NameSet& kept) && {
    for (const Node& node : source_.nodes) {
      if (kept.contains(node.outputs.front())) continue;
      if (makes_constants(node, topology_)) {
        lift_constant(node);
      } else if (const std::optional<Encoding> encoding = encoding_made_by(node)) {
        lift_rounding(node, *encoding);
      }
    }
    Graph& graph = network_.graph;
    std::erase_if(graph.nodes, [&](const Node& node) { return graph.constants.contains(node.outputs.front()); });
    for (const Node& node : graph.nodes) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        const auto held = weights_.find(node.inputs[slot]);
        if (held != weights_.end()) network_.weights[{node.name, slot}] = held->second;
      }
    }
    return std::move(network_);
  }

 private:
  Node& copy_of(const Node& node) { return network_.graph.nodes[topology_.position(node)]; }

  std::optional<Encoding> declared_by(const Node& conversion, DType codes) const {
    const Tensor* scale = network_.graph.find_constant(conversion.input(1));
    if (scale == nullptr || scale->dtype() != DType::f32) return std::nullopt;
    return encoding_of(conversion, constants_of(network_.graph), codes);
  }

  std::optional<Encoding> encoding_made_by(const Node& node) const {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      if (casts_to(node, dtype)) return Encoding{.dtype = dtype};
    }
    if (!is(node, trait::encodes)) return std::nullopt;
    return declared_by(node, static_cast<DType>(node.get<int64_t>("output_dtype", static_cast<int64_t>(DType::u8))));
  }

  std::optional<Encoding> encoding_read_by(const Node& node, DType codes) const {
    if (casts_to(node, DType::f32) && (codes == DType::f16 || codes == DType::bf16)) return Encoding{.dtype = codes};
    return is(node, trait::decodes) ? declared_by(node, codes) : std::nullopt;
  }

  void lift_constant(const Node& node) {
    const Tensor* input = network_.graph.find_constant(node.input(0));
    if (input == nullptr || !input->is_numeric() || source_.is_output(node.outputs[0])) return;
    if (const std::optional<Encoding> made = encoding_made_by(node)) {
      network_.graph.constants[node.outputs[0]] = quantize(*input, *made);
    } else if (const std::optional<Encoding> read = encoding_read_by(node, input->dtype())) {
      network_.graph.constants[node.outputs[0]] = dequantize(*input, *read);
      weights_[node.outputs[0]] = *read;
    }
  }

  // False if the codes reach anything else, on their way through nodes that only move them.
  bool find_decoders(const std::string& codes, const Encoding& encoding, std::vector<const Node*>& decoders) const {
    return !source_.is_output(codes) && std::ranges::all_of(topology_.consumers(codes), [&](const Node* reader) {
      if (is(reader, trait::reads_shape)) return true;
      if (reader->input(0) != codes) return false;
      if (encoding_read_by(*reader, encoding.dtype)) {
        decoders.push_back(reader);
        return true;
      }
      return encoding.scale.size() <= 1 && is(reader, trait::rearranges | trait::picks) &&
             std::ranges::all_of(reader->outputs,
                                 [&](const auto& made) { return find_decoders(made, encoding, decoders); });
    });
  }

  void lift_rounding(const Node& encoder, const Encoding& encoding) {
    const std::string& codes = encoder.outputs[0];
    std::vector<const Node*> decoders;
    if (encoding.block_size > 0 || !find_decoders(codes, encoding, decoders) || decoders.empty()) return;
    const std::optional<Encoding> read = encoding_read_by(*decoders[0], encoding.dtype);
    const auto differs = [&](const Node* other) { return encoding_read_by(*other, encoding.dtype) != read; };
    if (!read || std::ranges::any_of(decoders, differs)) return;
    network_.tensors[codes] = encoding;
    if (*read != encoding) network_.read_back[codes] = *read;
    for (const Node* decoder : decoders) become_identity(copy_of(*decoder));
    if (encoding.is_affine()) {
      become_identity(copy_of(encoder));
    } else {
      copy_of(encoder).attributes["to"] = static_cast<int64_t>(DType::f32);  // Its input may be of any type.
    }
  }

  const Graph source_;
  const Topology topology_;
  Network network_;
  std::unordered_map<std::string, Encoding> weights_;
};

void lower_tensors(const Network& network, QdqWriter& writer) {
  Graph& graph = writer.graph();
  std::unordered_map<std::string, std::string> rounded;
  std::unordered_map<std::string, std::string> unrounded_outputs;
  for (const auto& [tensor, encoding] : network.tensors) {
    const bool keeps_name = graph.is_output(tensor) && !network.unrounded_readers.contains(tensor);
    const std::string source = keeps_name ? unrounded_outputs[tensor] = writer.fresh(tensor + "_unrounded") : tensor;
    const std::string result = keeps_name ? tensor : rounded[tensor] = writer.fresh(tensor + "_dequantized");
    Node& decoder = writer.add_rounding(source, result, encoding);
    if (network.read_back.contains(tensor)) writer.set_encoding(decoder, network.read_back.at(tensor));
  }
  for (Node& node : graph.nodes) {
    std::unordered_map<std::string, std::string> reads;
    for (const std::string& read : tensors_read(node)) {
      const auto early = network.unrounded_readers.find(read);
      const bool is_early = early != network.unrounded_readers.end() && early->second.contains(node.name);
      if (rounded.contains(read) && !is_early) reads[read] = rounded.at(read);
    }
    rename_reads(node, reads);
    for (std::string& output : node.outputs) {
      if (const auto found = unrounded_outputs.find(output); found != unrounded_outputs.end()) output = found->second;
    }
  }
}

}  // namespace

Network lift(Graph graph, const NameSet& kept) {
  hoist_constant_nodes(graph);
  Network network = Lifter(std::move(graph)).lift(kept);
  prune_keeping_inputs(network.graph);
  return network;
}

Graph lower(const Network& network) {
  QdqWriter writer(network.graph);
  for (Node& node : writer.graph().nodes) {
    for (auto held = network.weights.lower_bound({node.name});
         held != network.weights.end() && held->first.node == node.name; ++held) {
      const std::string name = node.input(held->first.slot);
      writer.set_constant(node, held->first.slot, name, network.graph.constants.at(name), held->second);
    }
  }
  lower_tensors(network, writer);
  return std::move(writer).finish();
}

}  // namespace layerscope
