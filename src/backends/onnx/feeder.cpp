#include "backends/onnx/feeder.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "align/structure/storage.h"
#include "base/error.h"
#include "base/text.h"
#include "model/ports.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Moving the channels to the end or to the front, if that makes the shapes agree.
std::optional<Permutation> channel_move(const Shape& from, const Shape& to) {
  if (from.size() < 3 || shapes_agree(from, to)) return std::nullopt;
  Permutation to_last(from.size());
  std::iota(to_last.begin(), to_last.end(), 0);
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  for (const Permutation& order : {to_last, inverse(to_last)}) {
    if (shapes_agree(permuted(from, order), to)) return order;
  }
  return std::nullopt;
}

}  // namespace

Feeder::Feeder(const Graph& model, const std::vector<ValueInfo>& reference_inputs) : origin_(model.origin) {
  const std::vector<ValueInfo>& sources = reference_inputs.empty() ? model.inputs : reference_inputs;
  const auto matches = match_ports(sources, model.inputs);
  const TensorMap no_sample;
  const structure::LogicalGraph logical(model, no_sample);
  for (const ValueInfo& input : model.inputs) {
    const auto match = std::ranges::find(matches, input.name, &std::pair<std::string, std::string>::second);
    if (match == matches.end()) {
      std::vector<std::string> names;
      for (const ValueInfo& source : sources) names.push_back(source.name);
      fail("{}: it has an input '{}', but the reference takes only {}; is it a conversion of that model?", origin_,
           input.name, list_some(names));
    }
    const ValueInfo& source = *std::ranges::find(sources, match->first, &ValueInfo::name);
    Port& port = ports_.emplace_back(Port{input, source.name});
    if (is_integer(input.dtype)) port.encoding = structure::encoding_of_codes(logical, input.name);
    if (source.shape && input.shape) port.permutation = channel_move(*source.shape, *input.shape);
    if (source.name != input.name) {
      notes_.guess("{}: its input '{}' is taken to be the reference's '{}'", origin_, input.name, source.name);
    }
    if (port.permutation) {
      notes_.guess("{}: input '{}' is transposed from {} to {}", origin_, input.name, to_string(*source.shape),
                   to_string(*input.shape));
    }
    if (is_float(source.dtype) && is_integer(input.dtype) && !port.encoding) {
      notes_.gap("{}: input '{}' is {} without a scale, so the samples are only rounded to it", origin_, input.name,
                 to_string(input.dtype));
    }
  }
}

TensorMap Feeder::feed(const TensorMap& sample) const {
  TensorMap inputs;
  for (const auto& [declared, source, encoding, permutation] : ports_) {
    if (!sample.contains(source)) fail("{}: the sample has no value for the input '{}'", origin_, source);
    Tensor value = sample.at(source);
    if (permutation) value = transpose(value, *permutation);
    if (value.is_numeric() && declared.shape && !shapes_agree(value.shape(), *declared.shape)) {
      if (without_ones(value.shape()) != without_ones(*declared.shape)) {
        fail("{}: input '{}': found a sample of shape {}, expected {}", origin_, declared.name,
             to_string(value.shape()), to_string(*declared.shape));
      }
      value = value.reshaped(*declared.shape);
    }
    if (value.is_numeric() && value.dtype() != declared.dtype && !declared.other_type) {
      value = encoding && is_float(value.dtype()) ? quantize(value, *encoding) : convert(value, declared.dtype);
    }
    inputs[declared.name] = value;
  }
  return inputs;
}

}  // namespace layerscope
