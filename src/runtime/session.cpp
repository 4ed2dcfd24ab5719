#include "runtime/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "model/bulky_weights.h"
#include "model/topology.h"
#include "runtime/pieces.h"
#include "runtime/provider.h"
#include "runtime/values.h"
#include "tensor/memory.h"

namespace layerscope {
namespace {

// What the pinned ONNX Runtime accepts.
constexpr int64_t newest_opset = 25;
constexpr int64_t newest_ir_version = 13;

// Never destroyed, as tensors may outlive static objects.
Ort::Env& environment() {
  static OrtAllocator blocks{.version = ORT_API_VERSION,
                             .Alloc = [](OrtAllocator*, size_t bytes) { return allocate_block(bytes); },
                             .Free = [](OrtAllocator*, void* block) { free_block(block); },
                             .Info = [](const OrtAllocator*) -> const OrtMemoryInfo* { return cpu_memory(); }};
  static Ort::Env* const shared = [] {
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "layerscope");
    created->DisableTelemetryEvents();
    created->RegisterAllocator(&blocks);
    return created;
  }();
  return *shared;
}

Ort::SessionOptions native_options(const SessionOptions& options) {
  Ort::SessionOptions native;
  native.SetIntraOpNumThreads(options.threads);
  native.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  native.AddConfigEntry("session.use_env_allocators", "1");
  native.DisableMemPattern();  // It keeps one block for each input shape that it has seen.
  native.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  // Otherwise a tapped DequantizeLinear is duplicated, and runs twice.
  if (!options.optimize && !options.provider) native.AddConfigEntry("session.disable_quant_qdq", "1");
  if (!options.profile_prefix.empty()) native.EnableProfiling(options.profile_prefix.c_str());
  if (!options.optimized_model.empty()) {
    native.SetOptimizedModelFilePath(options.optimized_model.c_str());
    native.AddConfigEntry("session.optimized_model_external_initializers_file_name",
                          (options.optimized_model.filename().string() + ".data").c_str());
  }
  if (!options.pack_weights) native.AddConfigEntry("session.disable_prepacking", "1");
  for (const auto& [key, value] : options.config) native.AddConfigEntry(key.c_str(), value.c_str());
  append_custom_operators(native);
  if (options.provider) append_provider(environment(), native, *options.provider);
  return native;
}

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

// One session of ONNX Runtime. It throws that library's exceptions.
class LoadedPiece {
 public:
  LoadedPiece(Piece piece, const SessionOptions& options)
      : decoders_(std::move(piece.weights)), last_read_(std::move(piece.last_read)) {
    for (const ValueInfo& input : piece.graph.inputs) inputs_.push_back(input.name);
    for (const ValueInfo& output : piece.graph.outputs) outputs_.push_back(output.name);
    TensorMap weights;
    const std::string model = serialize_without_weights(piece.graph, weights);
    Ort::SessionOptions native = native_options(options);
    const bool reads_in_place = !options.optimize && !options.provider;
    std::vector<std::string> copied_names;
    std::vector<Ort::Value> copied;
    for (const auto& [name, tensor] : weights) {
      if (reads_in_place) native.AddInitializer(name.c_str(), views_.emplace_back(to_value(name, tensor, viewed_)));
      // Optimisers, and shape inference for sizes, see only what is given this way, which the runtime copies.
      if (reads_in_place && tensor.dtype() != DType::i64) continue;
      copied_names.push_back(name);
      copied.push_back(to_value(name, tensor, viewed_));
    }
    if (!copied.empty()) native.AddExternalInitializers(copied_names, copied);
    session_ = Ort::Session(environment(), model.data(), model.size(), native);
  }

  Ort::Session& native() { return session_; }

  // Of the outputs that are tensors.
  ValueInfos output_types() const {
    ValueInfos types;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Ort::TypeInfo type = session_.GetOutputTypeInfo(i);
      if (type.GetONNXType() != ONNX_TYPE_TENSOR) continue;
      types[outputs_[i]] = {outputs_[i], dtype_from_runtime(type.GetTensorTypeAndShapeInfo().GetElementType())};
    }
    return types;
  }

  // Adds its outputs to `made`, which holds those of the pieces before it. `finals` are outputs that no node reads.
  void run(const std::function<const Tensor&(const std::string&)>& given, const NameSet& finals, TensorMap& made) {
    const std::shared_ptr<const TensorMap> decoded = decode_weights();
    std::vector<const char*> input_names;
    std::vector<Ort::Value> values;
    std::vector<Tensor> viewed;
    for (const std::string& name : inputs_) {
      const auto earlier = made.find(name);
      const Tensor& value = earlier != made.end()      ? earlier->second
                            : decoders_.contains(name) ? decoded->at(name)
                                                       : given(name);
      if (is_empty_optional(value)) continue;
      input_names.push_back(name.c_str());
      values.push_back(to_value(name, value, viewed));
    }
    std::vector<const char*> output_names;
    for (const std::string& name : outputs_) output_names.push_back(name.c_str());
    std::vector<Ort::Value> results = session_.Run(Ort::RunOptions(), input_names.data(), values.data(), values.size(),
                                                   output_names.data(), output_names.size());
    for (size_t i = 0; i < results.size(); ++i)
      made[outputs_[i]] = (finals.contains(outputs_[i]) ? from_final_value : from_value)(std::move(results[i]));
    for (const std::string& name : last_read_) made.erase(name);
  }

 private:
  // Samples that pass through at the same time share them.
  std::shared_ptr<const TensorMap> decode_weights() {
    if (decoders_.empty()) return nullptr;
    const std::scoped_lock lock(decoding_);
    if (std::shared_ptr<const TensorMap> in_use = decoded_.lock()) return in_use;
    const auto decoded = std::make_shared<TensorMap>();
    for (const auto& [name, decode] : decoders_) (*decoded)[name] = decode();
    decoded_ = decoded;
    return decoded;
  }

  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::map<std::string, std::function<Tensor()>> decoders_;
  std::vector<std::string> last_read_;
  std::mutex decoding_;
  std::weak_ptr<const TensorMap> decoded_;
  std::vector<Tensor> viewed_;  // The weights, which ONNX Runtime reads in place.
  std::vector<Ort::Value> views_;
  Ort::Session session_{nullptr};
};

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

size_t weight_bytes(const Graph& graph) {
  size_t bytes = 0;
  for (const auto& [name, constant] : graph.constants) bytes += constant.bytes().size();
  return bytes;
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
    const bool is_large = weight_bytes(part) > large_model_bytes;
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
