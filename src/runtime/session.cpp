#include "runtime/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "model/bulky_weights.h"
#include "model/topology.h"
#include "runtime/loaded_piece.h"
#include "runtime/provider.h"

namespace layerscope {
namespace {

// What the pinned ONNX Runtime accepts.
constexpr int64_t newest_opset = 25;
constexpr int64_t newest_ir_version = 13;

// What is needed of `graph` for these tensors, in a form that ONNX Runtime accepts.
Graph runnable_part(const Graph& graph, const std::vector<std::string>& tensors, const std::string& origin) {
  if (graph.opset() > newest_opset) {
    fail("{}: found opset {}, but ONNX Runtime {} runs opsets up to {}; export the model at an earlier one", origin,
         graph.opset(), runtime_version(), newest_opset);
  }
  Graph part = extract(graph, {}, tensors);
  part.ir_version = std::min(part.ir_version, newest_ir_version);
  // Exporters list domains that they never use, in versions that may be too new.
  for (const char* domain : {"ai.onnx.ml", "ai.onnx.training", "ai.onnx.preview", "ai.onnx.preview.training"}) {
    const auto uses = [&](const Node& node) { return node.domain == domain || nested_node_count(node) > 0; };
    if (part.functions.empty() && std::ranges::none_of(part.nodes, uses)) part.opsets.erase(domain);
  }
  return part;
}

[[noreturn]] void explain_failure(ErrorKind kind, const std::string& origin, const std::string& action,
                                  const Ort::Exception& error) {
  std::string why(trim(error.what()));
  if (why.ends_with("is not a registered function/op"))
    why += ". For a custom operator, name its library with --custom-ops";
  throw Error(kind, origin + ": ONNX Runtime cannot " + action + ": " + why);
}

// Their copy is small, and their kernels are several times as fast with it.
bool packs_only_codes(const Graph& graph) {
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    return is(node, trait::plain_product | trait::recurrent) && graph.constants.contains(node.input(1));
  });
}

bool has_large_weights(const Graph& graph) {
  size_t bytes = 0;
  size_t most = 0;
  for (const auto& [name, constant] : graph.constants) {
    bytes += constant.bytes().size();
    most = std::max(most, constant.bytes().size());
  }
  return bytes > large_model_bytes || most > large_model_bytes / 4;
}

}  // namespace

struct Session::State {
  std::string origin;
  ErrorKind failure_kind = ErrorKind::input;
  std::vector<std::string> echoed;  // The taps that are inputs.
  TensorMap constant_taps;
  NameSet finals;  // The graph's outputs that no node reads.
  std::deque<LoadedPiece> pieces;

  void load(const Graph& graph, const std::vector<std::string>& tensors, SessionOptions options) {
    for (const ValueInfo& output : graph.outputs) finals.insert(output.name);
    for (const Node& node : graph.nodes) {
      for (const std::string& name : tensors_read(node)) finals.erase(name);
    }
    Graph part = runnable_part(graph, tensors, origin);
    if (options.optimize || options.provider) {
      pieces.emplace_back(Piece{std::move(part)}, options);
      return;
    }
    const bool may_pack = options.pack_weights;
    const bool is_large = has_large_weights(part);
    ValueInfos known;
    for (Piece& piece : cut_into_pieces(std::move(part), Kernels::plain)) {
      throw_if_cancelled();
      if (!pieces.empty()) known.merge(pieces.back().output_types());
      piece.set_input_types(known);
      options.pack_weights = may_pack && (!is_large || packs_only_codes(piece.graph));
      pieces.emplace_back(std::move(piece), options);
    }
  }
};

std::vector<NodeGroup> deployed_node_groups(const Graph& graph, const Provider& provider) {
  std::vector<std::string> outputs;
  for (const ValueInfo& output : graph.outputs) outputs.push_back(output.name);
  std::vector<NodeGroup> groups;
  try {
    LoadedPiece whole(
        {runnable_part(graph, outputs, graph.origin)},
        {.optimize = true, .provider = provider, .config = {{"session.record_ep_graph_assignment_info", "1"}}});
    for (const Ort::ConstEpAssignedSubgraph& assigned : whole.native().GetEpGraphAssignmentInfo()) {
      groups.push_back({.on_cpu = assigned.GetEpName() == "CPUExecutionProvider"});
      for (const Ort::ConstEpAssignedNode& node : assigned.GetNodes()) groups.back().nodes.push_back(node.GetName());
    }
  } catch (const Ort::Exception& error) {
    explain_failure(ErrorKind::device, graph.origin, "load it", error);
  }
  return groups;
}

Session::Session(const Graph& graph, const std::vector<std::string>& taps, const SessionOptions& options)
    : state_(std::make_unique<State>()) {
  throw_if_cancelled();
  state_->origin = graph.origin.empty() ? "the model" : graph.origin;
  if (options.provider) state_->failure_kind = ErrorKind::device;
  std::vector<std::string> wanted = taps;
  if (taps.empty()) {
    for (const ValueInfo& output : graph.outputs) wanted.push_back(output.name);
  }
  NameSet inputs;
  for (const ValueInfo& input : graph.inputs) inputs.insert(input.name);
  NameSet seen = {""};
  std::vector<std::string> computed;
  for (const std::string& name : wanted) {
    if (!seen.insert(name).second) continue;
    if (const Tensor* constant = graph.find_constant(name)) {
      state_->constant_taps[name] = *constant;
    } else {
      (inputs.contains(name) ? state_->echoed : computed).push_back(name);
    }
  }
  try {
    if (!computed.empty()) state_->load(graph, computed, options);
  } catch (const Ort::Exception& error) {
    explain_failure(state_->failure_kind, state_->origin, "load it", error);
  }
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs, const std::string& sample) const {
  throw_if_cancelled();
  const auto given = [&](const std::string& name) -> const Tensor& {
    const auto found = inputs.find(name);
    if (found == inputs.end()) fail("{}: no value was given for the input '{}'", state_->origin, name);
    return found->second;
  };
  TensorMap results;
  try {
    for (LoadedPiece& piece : state_->pieces) piece.run(given, state_->finals, results);
  } catch (const Ort::Exception& error) {
    explain_failure(state_->failure_kind, state_->origin,
                    sample.empty() ? "run it" : "run it on the sample '" + sample + "'", error);
  }
  results.insert(state_->constant_taps.begin(), state_->constant_taps.end());
  for (const std::string& name : state_->echoed) results[name] = given(name);
  return results;
}

std::map<std::string, DType> Session::tap_types() const {
  std::map<std::string, DType> types;
  for (const LoadedPiece& piece : state_->pieces) {
    for (const auto& [name, value] : piece.output_types()) types[name] = value.dtype;
  }
  return types;
}

Path Session::end_profiling() {
  if (state_->pieces.empty()) return {};
  return state_->pieces.front().native().EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace layerscope
