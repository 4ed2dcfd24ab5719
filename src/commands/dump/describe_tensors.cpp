#include "commands/dump/describe_tensors.h"

#include <algorithm>
#include <map>

#include "formats/onnx/onnx_file.h"
#include "model/qdq_reader.h"
#include "model/topology.h"
#include "runtime/evaluate.h"

namespace layerscope {
namespace {

using EncodingsByTensor = std::map<std::string, Encoding>;

EncodingsByTensor find_encodings(const Graph& exact, const ValueInfos& values) {
  // Folding would take away the weights' DequantizeLinear nodes, so only its constants are used.
  Graph constants = fold_constants(exact);
  constants.constants.insert(exact.constants.begin(), exact.constants.end());
  EncodingsByTensor encodings;
  NameSet codes;
  for (const Node& node : exact.nodes) {
    if (is(node, trait::encodes | trait::decodes)) {
      const std::string& coded = codes_of(node);
      const DType type = values.contains(coded) ? values.at(coded).dtype : DType::u8;
      const std::optional<Encoding> encoding = encoding_of(node, constants_of(constants), type);
      if (!encoding) continue;
      encodings[node.outputs.front()] = *encoding;
      encodings.try_emplace(coded, *encoding);
      codes.insert(coded);
    } else if (moves_codes(node) && codes.contains(node.input(0)) && encodings[node.input(0)].is_per_tensor()) {
      for (const std::string& output :
           std::span(node.outputs).first(is(node, trait::pools | trait::passes) ? 1 : node.outputs.size())) {
        encodings[output] = encodings[node.input(0)];
        codes.insert(output);
      }
    }
  }
  return encodings;
}

// For each tensor that only converts another, the tensor that it started as.
std::map<std::string, std::string> find_origins(const Graph& model, const ValueInfos& values) {
  const auto is_real = [&](const std::string& name) {
    return values.contains(name) && is_float(values.at(name).dtype);
  };
  std::map<std::string, std::string> origins;
  for (const Node& node : model.nodes) {
    const bool casts = is(node, trait::casts) && is_real(node.input(0)) && is_real(node.outputs.front());
    if (!casts && !is(node, trait::encodes | trait::decodes)) continue;
    const auto earlier = origins.find(node.input(0));
    origins[node.outputs.front()] = earlier == origins.end() ? node.input(0) : earlier->second;
  }
  return origins;
}

}  // namespace

std::vector<ManifestTensor> describe_tensors(const Graph& model, const Graph& exact) {
  const ValueInfos values = infer_values(model);
  const Topology topology(model);
  const EncodingsByTensor encodings = find_encodings(exact, values);
  const std::map<std::string, std::string> origins = find_origins(model, values);
  const auto origin_of = [&](const std::string& name) { return origins.contains(name) ? origins.at(name) : name; };
  const std::vector<std::string> names = all_tensors(model);
  std::map<std::string, std::vector<std::string>> kin;
  for (const std::string& name : names) kin[origin_of(name)].push_back(name);
  std::vector<ManifestTensor> tensors;
  for (const std::string& name : names) {
    ManifestTensor& tensor = tensors.emplace_back(ManifestTensor{.name = name, .constant = topology.is_constant(name)});
    if (encodings.contains(name)) tensor.encoding = encodings.at(name);
    if (values.contains(name) && values.at(name).dtype == DType::f16) {
      tensor.dtype = DType::f16;
      if (!tensor.encoding) tensor.encoding = Encoding{.dtype = DType::f16};
    }
    if (!tensor.constant) tensor.aliases = kin[origin_of(name)];
    std::erase(tensor.aliases, name);
  }
  return tensors;
}

}  // namespace layerscope
