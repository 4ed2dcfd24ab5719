#include "runtime/pieces.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>
#include <unordered_map>

#include "base/mapping.h"
#include "model/bulky_weights.h"
#include "model/operators.h"
#include "model/topology.h"
#include "runtime/evaluate.h"
#include "tensor/memory.h"

namespace layerscope {
namespace {

constexpr size_t piece_bytes = size_t{64} << 20;
constexpr size_t piece_nodes = 500;
// A cut can keep a fusion from happening, so it is made later where that counts.
constexpr size_t most_whole_plain_nodes = 2 * piece_nodes;
constexpr size_t most_whole_fused_nodes = 8 * piece_nodes;

// Sequences, optionals and maps cannot pass between pieces.
bool may_make_container(const Node& node, const NameSet& containers) {
  static const NameSet unpacking = {"SequenceAt", "SequenceLength", "ConcatFromSequence", "OptionalHasElement"};
  const auto gives_other = [](const Graph* body) {
    return std::ranges::any_of(body->outputs, [](const ValueInfo& output) { return output.dtype == DType::undefined; });
  };
  const auto is_container = [&](const std::string& name) { return containers.contains(name); };
  return !unpacking.contains(node.op) &&
         (node.op.find("Sequence") != std::string::npos || node.op == "Optional" || node.op == "ZipMap" ||
          std::ranges::any_of(bodies_of(node), gives_other) || std::ranges::any_of(node.inputs, is_container));
}

class Cutter {
 public:
  Cutter(const Graph& model, Kernels kernels) : model_(model), topology_(model), kernels_(kernels) {
    for (const ValueInfo& output : model.outputs) outputs_.insert(output.name);
    for (const Node& node : model.nodes) {
      if (makes_constants(node, topology_)) continue;
      for (const std::string& name : tensors_read(node)) last_reader_[name] = steps_.size();
      steps_.push_back(&node);
      step_bytes_.push_back(held_bytes(node));
    }
  }

  bool is_needed() const {
    const bool is_fused = kernels_ == Kernels::fused;
    const size_t bytes = std::reduce(step_bytes_.begin(), step_bytes_.end());
    return steps_.size() > (is_fused ? most_whole_fused_nodes : most_whole_plain_nodes) ||
           bytes > (is_fused ? large_model_bytes : piece_bytes);
  }

  std::vector<Piece> cut() {
    shell_ = model_;
    shell_.nodes.clear();
    shell_.inputs.clear();
    shell_.outputs.clear();
    shell_.constants.clear();
    NameSet containers;
    for (const ValueInfo& input : model_.inputs) {
      if (input.other_type) containers.insert(input.name);
    }
    std::vector<Piece> pieces;
    size_t first = 0;
    size_t bytes = 0;
    size_t earliest_cut = 1;
    for (size_t step = 0; step < steps_.size(); bytes += step_bytes_[step++]) {
      const Node& node = *steps_[step];
      // No fusion reaches back across the start of a product.
      const bool is_long = step - first >= (is(node, trait::product) ? 1 : 2) * piece_nodes;
      const bool is_heavy = bytes > 0 && bytes + step_bytes_[step] > piece_bytes && step_bytes_[step] > bytes / 64;
      if (step >= earliest_cut && (is_long || is_heavy)) {
        pieces.push_back(make_piece(std::exchange(first, step), step));
        bytes = 0;
      }
      if (!may_make_container(node, containers)) continue;
      for (const std::string& name : node.outputs) {
        containers.insert(name);
        if (last_reader_.contains(name)) earliest_cut = std::max(earliest_cut, last_reader_.at(name) + 1);
      }
    }
    pieces.push_back(make_piece(first, steps_.size()));
    return pieces;
  }

 private:
  // The node that makes this weight, if the piece is to be fed it.
  const Node* decoder_of(const std::string& name) const {
    const Node* maker = topology_.producer(name);
    const bool decodes =
        maker != nullptr && !outputs_.contains(name) && decodes_bulky_weight(*maker, constants_of(model_));
    return decodes ? maker : nullptr;
  }

  // Plain kernels read stored weights in place. Fused ones copy them.
  size_t held_bytes(const Node& node) const {
    size_t bytes = 0;
    for (const std::string& name : node.inputs) {
      if (const Node* decoder = decoder_of(name)) {
        bytes += model_.constants.at(decoder->input(0)).size() * sizeof(float);
      } else if (const Tensor* stored = kernels_ == Kernels::fused ? model_.find_constant(name) : nullptr) {
        bytes += stored->bytes().size();
      }
    }
    return bytes;
  }

  // Integer kernels need to see where their input was rounded. Rounding it again changes nothing.
  void round_again(const std::string& name, Graph& graph) const {
    const Node* decoder = topology_.producer(name);
    const Node* encoder = is(decoder, trait::decodes) ? topology_.producer(decoder->input(0)) : nullptr;
    if (!is(encoder, trait::encodes) ||
        !std::ranges::equal(std::span(decoder->inputs).subspan(1), std::span(encoder->inputs).subspan(1)))
      return;
    for (const std::string& operand : std::span(encoder->inputs).subspan(1)) {
      if (!model_.constants.contains(operand)) return;
      graph.constants[operand] = model_.constants.at(operand);
    }
    const std::string again = name + synthetic_mark + "_again";
    for (Node& node : graph.nodes) rename_reads(node, {{name, again}});
    std::vector<Node> added = {*encoder, *decoder};
    added[0].inputs[0] = name;
    added[0].outputs[0] = added[1].inputs[0] = again + "_codes";
    added[1].outputs[0] = again;
    // Several decoders may share an encoder.
    if (std::ranges::count(graph.nodes, encoder->name, &Node::name) > 0) added[0].name = again;
    graph.nodes.insert(graph.nodes.begin(), added.begin(), added.end());
  }

  Piece make_piece(size_t first, size_t end) const {
    Piece piece{.graph = shell_};
    Graph& graph = piece.graph;
    std::set<const Node*> nodes;  // Addresses ascend in graph order.
    std::vector<std::string> pending;
    const auto add = [&](const Node* node) {
      if (nodes.insert(node).second) std::ranges::move(tensors_read(*node), std::back_inserter(pending));
    };
    const auto is_read_later = [&](const std::string& name) {
      return outputs_.contains(name) || (last_reader_.contains(name) && last_reader_.at(name) >= end);
    };
    for (const Node* node : std::span(steps_).subspan(first, end - first)) {
      add(node);
      for (const std::string& name : node->outputs) {
        if (is_read_later(name)) graph.outputs.push_back({name});
      }
    }
    for (const ValueInfo& output : end == steps_.size() ? std::span(model_.outputs) : std::span<const ValueInfo>()) {
      if (!topology_.is_constant(output.name)) continue;
      graph.outputs.push_back(output);
      pending.push_back(output.name);
    }
    NameSet seen;
    while (!pending.empty()) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      const Node* maker = topology_.producer(name);
      if (nodes.contains(maker) || !seen.insert(name).second) continue;
      if (const Tensor* stored = model_.find_constant(name)) {
        graph.constants[name] = *stored;
      } else if (kernels_ == Kernels::plain && decoder_of(name) != nullptr) {
        piece.weights[name] = weight_decoder(*maker, constants_of(model_));
        graph.inputs.push_back({name, DType::f32, model_.constants.at(maker->input(0)).shape()});
      } else if (!topology_.is_constant(name)) {
        graph.inputs.push_back(maker == nullptr ? *model_.find_input(name) : ValueInfo{name});
        if (!is_read_later(name)) piece.last_read.push_back(name);
      } else if (maker != nullptr) {
        add(maker);
      }
    }
    for (const Node* node : nodes) graph.nodes.push_back(*node);
    if (kernels_ == Kernels::fused) {
      for (const ValueInfo& input : graph.inputs) round_again(input.name, graph);
    }
    return piece;
  }

  const Graph& model_;
  const Topology topology_;
  Kernels kernels_;
  Graph shell_;  // The model without its content.
  NameSet outputs_;
  std::vector<const Node*> steps_;  // The nodes that depend on the inputs.
  std::vector<size_t> step_bytes_;
  std::unordered_map<std::string, size_t> last_reader_;
};

}  // namespace

void Piece::set_input_types(const ValueInfos& known) {
  for (ValueInfo& input : graph.inputs) {
    if (input.dtype == DType::undefined && known.contains(input.name)) input = known.at(input.name);
  }
}

std::vector<Piece> cut_into_pieces(Graph model, Kernels kernels) {
  const auto is_small = [&] {
    size_t elements = 0;
    for (const auto& [name, constant] : model.constants) elements += constant.size();
    return model.nodes.size() <= most_whole_plain_nodes && elements * sizeof(float) <= piece_bytes;
  };
  if (!is_small()) {
    if (Cutter cutter(model, kernels); cutter.is_needed()) return cutter.cut();
  }
  std::vector<Piece> whole(1);
  whole[0].graph = std::move(model);
  return whole;
}

void run_fused_pieces(Graph model, std::span<TensorMap> samples, const std::function<void(const Graph&, size_t)>& run) {
  prune(model);
  std::vector<Piece> pieces = cut_into_pieces(model, Kernels::fused);
  // The runtime makes up to three copies of a piece's weights, in memory of its own. This makes room for them.
  const auto make_room = [&](const Graph& unused) {
    if (pieces.size() == 1) return;
    release_spare_blocks();
    for (const auto& [name, weight] : unused.constants) release_pages(weight.bytes());
  };
  make_room(model);
  for (Piece& piece : pieces) {
    // Fusions depend on shapes, so the piece gets the sizes that all samples share.
    ValueInfos known = describe_values({}, samples.front());
    for (const TensorMap& sample : samples) {
      for (auto& [name, value] : known) {
        const Shape& shape = sample.at(name).shape();
        if (value.shape && value.shape->size() != shape.size()) value.shape.reset();
        for (size_t axis = 0; value.shape && axis < shape.size(); ++axis) {
          if ((*value.shape)[axis] != shape[axis]) (*value.shape)[axis] = -1;
        }
      }
    }
    piece.set_input_types(known);
    run(piece.graph, pieces.size());
    make_room(piece.graph);
    for (TensorMap& sample : samples) {
      for (const std::string& name : piece.last_read) sample.erase(name);
    }
  }
}

}  // namespace layerscope
