#include "runtime/loaded_piece.h"

#include "formats/onnx/onnx_file.h"
#include "runtime/provider.h"
#include "runtime/values.h"
#include "tensor/memory.h"

namespace layerscope {
namespace {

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

}  // namespace

LoadedPiece::LoadedPiece(Piece piece, const SessionOptions& options)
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

ValueInfos LoadedPiece::output_types() const {
  ValueInfos types;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Ort::TypeInfo type = session_.GetOutputTypeInfo(i);
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) continue;
    types[outputs_[i]] = {outputs_[i], dtype_from_runtime(type.GetTensorTypeAndShapeInfo().GetElementType())};
  }
  return types;
}

void LoadedPiece::run(const std::function<const Tensor&(const std::string&)>& given, const NameSet& finals,
                      TensorMap& made) {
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

std::shared_ptr<const TensorMap> LoadedPiece::decode_weights() {
  if (decoders_.empty()) return nullptr;
  const std::scoped_lock lock(decoding_);
  if (std::shared_ptr<const TensorMap> in_use = decoded_.lock()) return in_use;
  const auto decoded = std::make_shared<TensorMap>();
  for (const auto& [name, decode] : decoders_) (*decoded)[name] = decode();
  decoded_ = decoded;
  return decoded;
}

}  // namespace layerscope
