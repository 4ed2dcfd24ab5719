#include "fix/piecewise.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "model/edits.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// The piece that holds the change runs unfused, so pieces are short. Each also costs a change of layout at both ends.
constexpr size_t least_piece_nodes = 10;
constexpr size_t most_pieces = 64;
constexpr size_t nodes_per_level = 4;  // More than ordinary networks have side by side.

size_t depth_of(const Graph& graph) {
  std::unordered_map<std::string, size_t> depths;
  size_t deepest = 0;
  for (const Node& node : graph.nodes) {
    size_t depth = 1;
    for (const std::string& name : tensors_read(node)) depth = std::max(depth, depths[name] + 1);
    for (const std::string& name : node.outputs) depths[name] = depth;
    deepest = std::max(deepest, depth);
  }
  return deepest;
}

bool adds_zero(const Node& node, const Graph& graph) {
  const Tensor* addend =
      is(node, trait::adds) && node.inputs.size() == 2 ? graph.find_constant(node.input(1)) : nullptr;
  return addend != nullptr && addend->is_numeric() && addend->shape().empty() && to_doubles(*addend)[0] == 0;
}

// ONNX Runtime picks its fastest convolutions only for inputs of a known rank. Sizes may depend on the values.
ValueInfo input_like(const std::string& name, const Tensor& value) {
  ValueInfo input{.name = name, .dtype = value.dtype()};
  if (value.shape().size() == 4) input.shape = Shape(4, -1);
  return input;
}

}  // namespace

Session fused_session(Graph graph, const std::vector<std::string>& taps) {
  for (Node& node : graph.nodes) {
    if (adds_zero(node, graph)) become_identity(node);
  }
  try {
    return Session(graph, taps, {.optimize = true, .config = {{"session.disable_quant_qdq", "1"}}});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return Session(graph, taps);
  }
}

PiecewiseModel::PiecewiseModel(Graph graph, NameSet ports, std::vector<std::string> outputs)
    : graph_(std::move(graph)), ports_(std::move(ports)), outputs_(std::move(outputs)) {
  const size_t count = graph_.nodes.size();
  // The bound is on the pieces that a change passes through, so a wide and shallow graph may have more.
  const size_t length = std::max(least_piece_nodes, std::min(count, nodes_per_level * depth_of(graph_)) / most_pieces);
  std::vector<size_t> ends;
  for (size_t end = length; end < count; end += length) ends.push_back(end);
  ends.push_back(count);
  cut(ends);
}

void PiecewiseModel::cut(const std::vector<size_t>& ends) {
  ends_ = ends;
  pieces_ = std::deque<Piece>(ends.size());
  readers_.clear();
  NameSet needed_later(outputs_.begin(), outputs_.end());
  for (size_t index = ends.size(); index-- > 0;) {
    Piece& piece = pieces_[index];
    piece.nodes = std::span(graph_.nodes).first(ends[index]).subspan(index == 0 ? 0 : ends[index - 1]);
    NameSet known;
    for (const Node& node : piece.nodes) {
      for (const std::string& name : tensors_read(node)) {
        if (!known.insert(name).second) continue;
        readers_[name].push_back(index);
        if (ports_.contains(name)) piece.ports.push_back(name);
        const bool is_sparse = std::ranges::count(graph_.other_constant_names, name) > 0;
        if (!graph_.constants.contains(name) && !is_sparse) piece.inputs.push_back(name);
      }
      for (const std::string& name : node.outputs) {
        known.insert(name);
        if (needed_later.contains(name)) piece.outputs.push_back(name);
      }
    }
    for (const std::string& name : piece.inputs) {
      if (needed_later.insert(name).second) piece.last_read.push_back(name);
    }
  }
}

std::vector<std::string> PiecewiseModel::tensors_needed() const {
  std::vector<std::string> names = outputs_;
  for (const Piece& piece : pieces_) names.insert(names.end(), piece.inputs.begin(), piece.inputs.end());
  return names;
}

void PiecewiseModel::adapt_to(const TensorMap& sample) {
  std::vector<size_t> ends;
  NameSet in_flight;
  for (size_t index = 0; index < pieces_.size(); ++index) {
    for (const std::string& name : pieces_[index].last_read) in_flight.erase(name);
    for (const std::string& name : pieces_[index].outputs) {
      if (!sample.at(name).is_numeric()) in_flight.insert(name);
    }
    if (in_flight.empty() || index + 1 == pieces_.size()) ends.push_back(ends_[index]);
  }
  cut(ends);
}

// Copying the whole graph for each piece would take quadratic time.
Graph PiecewiseModel::graph_of(const Piece& piece) const {
  Graph part{.nodes = {piece.nodes.begin(), piece.nodes.end()},
             .other_constants = graph_.other_constants,
             .other_constant_names = graph_.other_constant_names,
             .ir_version = graph_.ir_version,
             .opsets = graph_.opsets,
             .functions = graph_.functions,
             .origin = graph_.origin};
  for (const Node& node : piece.nodes) {
    for (const std::string& name : tensors_read(node)) {
      if (const Tensor* constant = graph_.find_constant(name)) part.constants[name] = *constant;
    }
  }
  return part;
}

const Session& PiecewiseModel::session_of(const Piece& piece, bool with_ports, const TensorMap& sample) const {
  LazySession& lazy = with_ports ? piece.with_ports : piece.fused;
  std::call_once(lazy.made, [&] {
    const Graph part = graph_of(piece);
    std::vector<ValueInfo> inputs;
    inputs.reserve(piece.inputs.size() + piece.ports.size());
    for (const std::string& name : piece.inputs) inputs.push_back(input_like(name, sample.at(name)));
    if (!with_ports) {
      lazy.session = fused_session(extract(part, inputs, piece.outputs), piece.outputs);
      return;
    }
    for (const std::string& name : piece.ports) inputs.push_back({name, graph_.constants.at(name).dtype()});
    lazy.session.emplace(extract(part, inputs, piece.outputs));
  });
  return lazy.session.value();
}

TensorMap PiecewiseModel::run(const TensorMap& sample, TensorMap changed) const {
  const auto is_changed = [&](const std::string& name) { return changed.contains(name); };
  std::set<size_t> reached;
  const auto reach_readers = [&](const TensorMap& values) {
    for (const auto& [name, value] : values) {
      if (const auto found = readers_.find(name); found != readers_.end())
        reached.insert(found->second.begin(), found->second.end());
    }
  };
  reach_readers(changed);
  // A piece reaches only later ones, so the set grows ahead of this loop.
  for (const size_t index : reached) {
    const Piece& piece = pieces_[index];
    if (piece.outputs.empty()) continue;
    const bool with_ports = std::ranges::any_of(piece.ports, is_changed);
    TensorMap feeds;
    for (const std::string& name : piece.inputs) feeds[name] = is_changed(name) ? changed.at(name) : sample.at(name);
    for (const std::string& name : piece.ports)
      feeds[name] = is_changed(name) ? changed.at(name) : graph_.constants.at(name);
    TensorMap results = session_of(piece, with_ports, sample).run(feeds);
    // A piece also holds nodes beside the change, whose results need go no further.
    std::erase_if(results, [&](const auto& entry) { return is_copy_of(sample.at(entry.first), entry.second); });
    reach_readers(results);
    changed.merge(results);
    for (const std::string& name : piece.last_read) changed.erase(name);
  }
  std::erase_if(changed, [&](const auto& entry) { return ports_.contains(entry.first); });
  return changed;
}

}  // namespace layerscope
