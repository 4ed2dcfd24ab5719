#include "backends/encodings/encoded_network.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/onnx/onnx_file.h"
#include "model/channels.h"
#include "model/edits.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Calibration moves the end of a weight's range by less than this factor; equalising channels moves it by more.
constexpr double most_range_ratio = 2;
constexpr int64_t blocks_opset = 21;

// How many times the encoding's reach is more, or less, than the largest weight.
double range_ratio(const Encoding& encoding, const Tensor& weights) {
  if (!encoding.is_affine()) return 1;
  double reach = 0;
  for (size_t i = 0; i < encoding.scale.size(); ++i)
    reach = std::max({reach, -encoding.range(i).first, encoding.range(i).second});
  double largest = 0;
  for (const double value : to_doubles(weights)) largest = std::max(largest, std::abs(value));
  return largest > 0 ? std::max(reach / largest, largest / reach) : 1;
}

Tensor as_floats(const std::vector<double>& values) {
  return convert(Tensor::from({std::ssize(values)}, values), DType::f32);
}

class Encoder {
 public:
  Encoder(const Graph& reference, const EncodingsFile& file) : file_(&file), open_(file.tensors), network_{reference} {
    const auto has_blocks = [](const auto& entry) { return entry.second.block_size > 0; };
    if (graph().opset() < blocks_opset && std::ranges::any_of(open_, has_blocks))
      graph() = convert_opset(graph(), blocks_opset);
    hoist_constant_nodes(graph());
    graph().notes = file.notes;
    std::erase_if(open_, [](const auto& entry) { return entry.second.dtype == DType::f32; });
  }

  bool covers_weights() {
    int64_t balance = 0;
    for (const Node& node : graph().nodes) {
      if (is(node, trait::plain_product) && graph().find_constant(node.input(1)) != nullptr) {
        balance += file_->tensors.contains(node.input(1)) ? 1 : -1;
      }
    }
    return balance > 0;
  }

  Network encode(const std::string& origin) && {
    fold_batch_norms();
    merge_statistics();
    const ValueInfos values = infer_values(graph());
    for (const ValueInfo& input : graph().inputs) encode_tensor(input.name, values);
    for (const Node& node : graph().nodes) {
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) encode_weight(node, slot);
      for (const std::string& output : node.outputs) encode_tensor(output, values);
    }
    std::vector<std::string> unused;
    for (const auto& [name, encoding] : open_) {
      if (!used_.contains(name)) unused.push_back(name);
    }
    Notes& notes = graph().notes;
    if (!unused.empty()) {
      notes.gap("{}: {} had no effect, as the reference has no float tensor of that name and shape: {}.", origin,
                count_of(unused.size(), "encoding"), list_some(unused));
    }
    if (!misfits_.empty()) {
      notes.gap(
          "{}: the ranges of {} do not fit the reference's weights. If the quantizer rewrote them, as equalisation "
          "does, these figures are not its model's: give the ONNX file that it exported as the reference.",
          origin, list_some(misfits_));
    }
    return std::move(network_);
  }

 private:
  Graph& graph() { return network_.graph; }

  // A BatchNorm of which the file knows nothing was folded into the weights before it, which keep their names.
  void fold_batch_norms() {
    const Topology topology(graph());
    NameMaker names(graph());
    NameSet folded;
    for (Node& node : graph().nodes) {
      const Tensor* weights = graph().find_constant(node.input(1));
      if (!is(node, trait::plain_product) || !is(node, trait::takes_bias) || weights == nullptr ||
          weights->dtype() != DType::f32)
        continue;
      const Node* norm = topology.sole_consumer(node.outputs[0]);
      const Tensor* bias = graph().find_constant(node.input(2));
      if (!is(norm, trait::scales_channels) || open_.contains(norm->input(1)) ||
          topology.consumers(node.input(1)).size() > 1)
        continue;
      const auto channels = static_cast<size_t>(output_channels(node, weights->shape()));
      ChannelMap map(channels);
      const bool bias_fits = node.input(2).empty() || (bias != nullptr && bias->size() == channels);
      if (!bias_fits || (open_.contains(node.outputs[0]) && open_.contains(norm->outputs[0])) ||
          !map.append(*norm, constants_of(graph())))
        continue;
      std::vector<double> sums = bias != nullptr ? to_doubles(*bias) : std::vector<double>(channels);
      for (size_t c = 0; c < channels; ++c) sums[c] = sums[c] * map.gain[c] + map.offset[c];
      graph().constants[node.input(1)] = scale_output_channels(node, *weights, map.gain);
      const std::string old_bias = node.input(2);
      set_input(graph(), names, node, 2, node.name + "_bias", as_floats(sums));
      rename(old_bias, node.input(2));
      rename(node.outputs[0], norm->outputs[0]);
      node.outputs[0] = norm->outputs[0];
      folded.insert(norm->name);
    }
    std::erase_if(graph().nodes, [&](const Node& node) { return folded.contains(node.name); });
  }

  // AIMET turns a BatchNorm that it cannot fold into a plain gain and offset, and encodes those. The range tells.
  void merge_statistics() {
    NameMaker names(graph());
    for (Node& node : graph().nodes) {
      const Tensor* stated = graph().find_constant(node.input(1));
      if (!is(node, trait::scales_channels) || stated == nullptr || !open_.contains(node.input(1))) continue;
      ChannelMap map(stated->size());
      if (!map.append(node, constants_of(graph()))) continue;

      const Encoding& encoding = open_.at(node.input(1));
      if (range_ratio(encoding, *stated) <= range_ratio(encoding, as_floats(map.gain))) continue;
      const ChannelMap neutral(map.gain.size());
      graph().constants[node.input(1)] = as_floats(map.gain);
      const std::string old_bias = node.input(2);
      set_input(graph(), names, node, 2, old_bias, as_floats(map.offset));
      rename(old_bias, node.input(2));
      set_input(graph(), names, node, 3, node.input(3), as_floats(neutral.offset));
      set_input(graph(), names, node, 4, node.input(4), as_floats(neutral.gain));
      node.attributes["epsilon"] = 0.0F;
    }
  }

  void rename(const std::string& from, const std::string& to) {
    auto entry = open_.extract(from);
    if (entry.empty()) return;
    entry.key() = to;
    open_.insert(std::move(entry));
  }

  void encode_tensor(const std::string& name, const ValueInfos& values) {
    const auto given = open_.find(name);
    const DType dtype = values.contains(name) ? values.at(name).dtype : DType::undefined;
    if (given == open_.end() || (dtype != DType::f32 && dtype != DType::undefined)) return;
    const Encoding& encoding = given->second;
    if (bit_width(encoding.dtype) > 16 || encoding.block_size > 0 || file_->assumed_axis.contains(name)) return;
    network_.tensors[name] = encoding;
    used_.insert(name);
  }

  // Old versions name no axis, and list blocks by output channel.
  static void settle_axis(Encoding& encoding, const Node& node, size_t slot, const Shape& shape) {
    const auto count = std::ssize(encoding.scale);
    encoding.axis = weight_axis(node, slot, shape).value_or(0);
    if (encoding.block_size == 0) {
      if (shape[encoding.axis] != count) encoding.axis = std::ranges::find(shape, count) - shape.begin();
    } else if (shape.size() == 2 && encoding.axis == 1 && count % shape[1] == 0) {
      const Shape listed = {shape[1], count / shape[1]};
      encoding.scale = to_doubles(transpose(Tensor::from(listed, encoding.scale), {1, 0}));
      if (encoding.zero_point.size() > 1)
        encoding.zero_point = to_int64s(transpose(Tensor::from(listed, encoding.zero_point), {1, 0}));
      encoding.axis = 0;
    } else {
      encoding.axis = 1;
    }
  }

  static bool fits_shape(const Encoding& encoding, Shape shape) {
    if (encoding.scale.size() <= 1 && encoding.block_size == 0) return true;
    if (encoding.axis < -std::ssize(shape) || encoding.axis >= std::ssize(shape) || encoding.block_size < 0)
      return false;
    int64_t& size = shape[(encoding.axis + std::ssize(shape)) % std::ssize(shape)];
    if (encoding.block_size == 0) return size == std::ssize(encoding.scale);
    size = (size + encoding.block_size - 1) / encoding.block_size;
    return element_count(shape) == std::ssize(encoding.scale);
  }

  void encode_weight(const Node& node, size_t slot) {
    const std::string& name = node.inputs[slot];
    const Tensor* weights = graph().find_constant(name);
    if (weights == nullptr || weights->dtype() != DType::f32 || weights->size() == 0 || !open_.contains(name)) return;
    Encoding encoding = open_.at(name);
    if (file_->assumed_axis.contains(name) && !weights->shape().empty())
      settle_axis(encoding, node, slot, weights->shape());
    if (!fits_shape(encoding, weights->shape()) || bit_width(encoding.dtype) > 32) return;
    if (used_.insert(name).second && is(node, trait::product) && slot == 1 &&
        range_ratio(encoding, *weights) > most_range_ratio)
      misfits_.push_back(name);
    network_.weights[{node.name, slot}] = encoding;
  }

  const EncodingsFile* file_;
  std::map<std::string, Encoding> open_;  // Under the names that the network has for them.
  Network network_;
  NameSet used_;
  std::vector<std::string> misfits_;
};

}  // namespace

std::optional<Network> encoded_network(const Graph& reference, const EncodingsFile& file, const std::string& origin) {
  Encoder encoder(reference, file);
  return encoder.covers_weights() ? std::optional(std::move(encoder).encode(origin)) : std::nullopt;
}

}  // namespace layerscope
