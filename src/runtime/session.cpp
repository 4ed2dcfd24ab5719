#include "runtime/session.h"

#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "model/topology.h"
#include "runtime/provider.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// What the pinned ONNX Runtime accepts.
constexpr int64_t newest_opset = 25;
constexpr int64_t newest_ir_version = 13;
// Packing speeds up small products, but gives each session its own copy of their weights.
constexpr size_t most_packed_bytes = size_t{256} << 20;

const Ort::MemoryInfo& cpu_memory() {
  static const auto* const memory =
      new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  return *memory;
}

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

Ort::Value to_value(const std::string& name, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  if (tensor.is_numeric() && bit_width(tensor.dtype()) >= 8 && tensor.size() > 0) {
    return Ort::Value::CreateTensor(cpu_memory(), const_cast<char*>(tensor.bytes().data()), tensor.bytes().size(),
                                    shape.data(), shape.size(), type);
  }
  if (!tensor.is_numeric() && tensor.dtype() != DType::string) {
    fail("input '{}' is {}, and cannot be fed", name, tensor.opaque_kind());
  }
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(), type);
  if (tensor.dtype() == DType::string) {
    const std::vector<std::string> strings = strings_of(tensor);
    for (size_t i = 0; i < strings.size(); ++i) value.FillStringTensorElement(strings[i].c_str(), i);
  } else if (tensor.size() > 0) {
    std::ranges::copy(pack_nibbles(tensor), static_cast<char*>(value.GetTensorMutableRawData()));
  }
  return value;
}

Tensor from_value(Ort::Value value) {
  if (value == nullptr || !value.HasValue()) return Tensor::opaque("an empty optional");
  if (!value.IsTensor()) return Tensor::opaque("a sequence or a map");
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto dtype = static_cast<DType>(info.GetElementType());
  if (dtype == DType::string) {
    std::vector<std::string> strings(info.GetElementCount());
    for (size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
    return string_tensor(info.GetShape(), strings);
  }
  if (element_size(dtype) == 0) {
    return Tensor::opaque("of a type that layerscope does not compute with", dtype, info.GetShape());
  }
  const auto* data = static_cast<const char*>(value.GetTensorRawData());
  if (bit_width(dtype) == 4) return unpack_nibbles(dtype, info.GetShape(), {data, (info.GetElementCount() + 1) / 2});
  return {dtype, info.GetShape(), data, std::make_shared<Ort::Value>(std::move(value))};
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
  TensorMap weights;  // ONNX Runtime reads these in place.
  std::vector<Ort::Value> weight_values;
  Ort::Session session{nullptr};

  [[noreturn]] void explain(const char* action, const Ort::Exception& error) const {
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
    const std::string model = serialize_without_weights(part, weights);
    try {
      Ort::SessionOptions native = native_options(options);
      std::vector<std::string> names;
      std::vector<Ort::Value> values;
      size_t bytes = 0;
      for (const auto& [name, tensor] : weights) {
        bytes += tensor.bytes().size();
        names.push_back(name);
        values.push_back(to_value(name, tensor));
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

TensorMap Session::run(const TensorMap& inputs) const {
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
    for (const std::string& name : state_->inputs) {
      input_names.push_back(name.c_str());
      values.push_back(to_value(name, given(name)));
    }
    std::vector<const char*> output_names;
    for (const std::string& name : state_->computed) output_names.push_back(name.c_str());
    std::vector<Ort::Value> outputs = state_->session.Run(Ort::RunOptions(), input_names.data(), values.data(),
                                                          values.size(), output_names.data(), output_names.size());
    for (size_t i = 0; i < outputs.size(); ++i) results[state_->computed[i]] = from_value(std::move(outputs[i]));
  } catch (const Ort::Exception& error) {
    state_->explain("run it", error);
  }
  return results;
}

std::map<std::string, DType> Session::tap_types() const {
  std::map<std::string, DType> types;
  for (size_t i = 0; i < state_->computed.size(); ++i) {
    const Ort::TypeInfo type = state_->session.GetOutputTypeInfo(i);
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) continue;
    types[state_->computed[i]] = static_cast<DType>(type.GetTensorTypeAndShapeInfo().GetElementType());
  }
  return types;
}

Path Session::end_profiling() {
  if (state_->computed.empty()) return {};
  return state_->session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
}

std::string runtime_version() { return Ort::GetVersionString(); }

}  // namespace layerscope
