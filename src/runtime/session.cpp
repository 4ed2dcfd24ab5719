#include "runtime/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "model/topology.h"
#include "runtime/provider.h"
#include "runtime/values.h"

namespace layerscope {
namespace {

// What the pinned ONNX Runtime accepts.
constexpr int64_t newest_opset = 25;
constexpr int64_t newest_ir_version = 13;
// Packing speeds up small products, but gives each session its own copy of their weights.
constexpr size_t most_packed_bytes = size_t{256} << 20;

// Never destroyed, as tensors may outlive static objects. All sessions share its arena, so that memory freed by one
// serves the next.
Ort::Env& environment() {
  static Ort::Env* const shared = [] {
    auto* created = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "layerscope");
    created->DisableTelemetryEvents();
    created->CreateAndRegisterAllocator(cpu_memory(), Ort::ArenaCfg(0, -1, -1, -1));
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
  for (const auto& [key, value] : options.config) native.AddConfigEntry(key.c_str(), value.c_str());
  append_custom_operators(native);
  if (options.provider) append_provider(environment(), native, *options.provider);
  return native;
}

struct LoadedSession {
  std::string origin;
  ErrorKind failure_kind = ErrorKind::input;
  std::vector<std::string> inputs;
  std::vector<std::string> computed;  // The taps that nodes make.
  std::vector<std::string> echoed;    // The taps that are inputs.
  TensorMap constant_taps;
  NameSet finals;              // The graph's outputs that no node reads.
  std::vector<Tensor> viewed;  // The weights, which ONNX Runtime reads in place.
  std::vector<Ort::Value> weight_values;
  Ort::Session session{nullptr};

  [[noreturn]] void explain(const std::string& action, const Ort::Exception& error) const {
    std::string why(trim(error.what()));
    if (why.ends_with("is not a registered function/op"))
      why += ". For a custom operator, name its library with --custom-ops";
    throw Error(failure_kind, origin + ": ONNX Runtime cannot " + action + ": " + why);
  }

  void load(const Graph& graph, const SessionOptions& options) {
    if (graph.opset() > newest_opset) {
      fail("{}: found opset {}, but ONNX Runtime {} runs opsets up to {}; export the model at an earlier one", origin,
           graph.opset(), runtime_version(), newest_opset);
    }
    Graph part = extract(graph, {}, computed);
    part.ir_version = std::min(part.ir_version, newest_ir_version);
    // Exporters list domains that they never use, in versions that may be too new.
    for (const char* domain : {"ai.onnx.ml", "ai.onnx.training", "ai.onnx.preview", "ai.onnx.preview.training"}) {
      const auto uses = [&](const Node& node) { return node.domain == domain || nested_node_count(node) > 0; };
      if (part.functions.empty() && std::ranges::none_of(part.nodes, uses)) part.opsets.erase(domain);
    }
    for (const ValueInfo& input : part.inputs) inputs.push_back(input.name);
    for (const ValueInfo& output : graph.outputs) finals.insert(output.name);
    for (const Node& node : graph.nodes) {
      for (const std::string& name : tensors_read(node)) finals.erase(name);
    }
    TensorMap weights;
    const std::string model = serialize_without_weights(part, weights);
    try {
      Ort::SessionOptions native = native_options(options);
      std::vector<std::string> names;
      std::vector<Ort::Value> values;
      size_t bytes = 0;
      for (const auto& [name, tensor] : weights) {
        bytes += tensor.bytes().size();
        names.push_back(name);
        values.push_back(to_value(name, tensor, viewed));
      }
      if (bytes > most_packed_bytes) {
        if (!options.optimize) native.AddConfigEntry("session.disable_prepacking", "1");
        // The shared arena would never give back what held the weights before they were packed.
        native.AddConfigEntry("session.use_device_allocator_for_initializers", "1");
      }
      if (!names.empty()) native.AddExternalInitializers(names, values);
      // Without this, each session would hold its own copy.
      for (size_t i = 0; i < names.size() && !options.optimize && !options.provider; ++i) {
        native.AddInitializer(names[i].c_str(), values[i]);
      }
      session = Ort::Session(environment(), model.data(), model.size(), native);
      weight_values = std::move(values);
    } catch (const Ort::Exception& error) {
      explain("load it", error);
    }
  }
};

}  // namespace

struct Session::State : LoadedSession {};

std::vector<NodeGroup> deployed_node_groups(const Graph& graph, const Provider& provider) {
  LoadedSession loaded{.origin = graph.origin, .failure_kind = ErrorKind::device};
  for (const ValueInfo& output : graph.outputs) loaded.computed.push_back(output.name);
  loaded.load(graph,
              {.optimize = true, .provider = provider, .config = {{"session.record_ep_graph_assignment_info", "1"}}});
  std::vector<NodeGroup> groups;
  for (const Ort::ConstEpAssignedSubgraph& assigned : loaded.session.GetEpGraphAssignmentInfo()) {
    groups.push_back({.on_cpu = assigned.GetEpName() == "CPUExecutionProvider"});
    for (const Ort::ConstEpAssignedNode& node : assigned.GetNodes()) groups.back().nodes.push_back(node.GetName());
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
  for (const std::string& name : wanted) {
    if (!seen.insert(name).second) continue;
    if (const Tensor* constant = graph.find_constant(name)) {
      state_->constant_taps[name] = *constant;
    } else {
      (inputs.contains(name) ? state_->echoed : state_->computed).push_back(name);
    }
  }
  if (!state_->computed.empty()) state_->load(graph, options);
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
  TensorMap results = state_->constant_taps;
  for (const std::string& name : state_->echoed) results[name] = given(name);
  if (state_->computed.empty()) return results;
  try {
    std::vector<const char*> input_names;
    std::vector<Ort::Value> values;
    std::vector<Tensor> viewed;
    for (const std::string& name : state_->inputs) {
      if (is_empty_optional(given(name))) continue;
      input_names.push_back(name.c_str());
      values.push_back(to_value(name, given(name), viewed));
    }
    std::vector<const char*> output_names;
    for (const std::string& name : state_->computed) output_names.push_back(name.c_str());
    std::vector<Ort::Value> outputs = state_->session.Run(Ort::RunOptions(), input_names.data(), values.data(),
                                                          values.size(), output_names.data(), output_names.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = state_->computed[i];
      results[name] = (state_->finals.contains(name) ? from_final_value : from_value)(std::move(outputs[i]));
    }
  } catch (const Ort::Exception& error) {
    state_->explain(sample.empty() ? "run it" : "run it on the sample '" + sample + "'", error);
  }
  return results;
}

std::map<std::string, DType> Session::tap_types() const {
  std::map<std::string, DType> types;
  for (size_t i = 0; i < state_->computed.size(); ++i) {
    const Ort::TypeInfo type = state_->session.GetOutputTypeInfo(i);
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) continue;
    types[state_->computed[i]] = dtype_from_runtime(type.GetTensorTypeAndShapeInfo().GetElementType());
  }
  return types;
}

Path Session::end_profiling() {
  if (state_->computed.empty()) return {};
  return state_->session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace layerscope
