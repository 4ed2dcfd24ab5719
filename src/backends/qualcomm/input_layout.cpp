#include "backends/qualcomm/input_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "backends/qualcomm/names.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope::qualcomm {
namespace {

constexpr int64_t most_image_channels = 4;

Permutation same_order(size_t rank) {
  Permutation order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Takes NHWC to NCHW, and likewise for other ranks.
Permutation channels_to_front(size_t rank) {
  Permutation order = same_order(rank);
  if (rank >= 3) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

bool shapes_agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; });
}

// For an input whose sizes fit either order. A transpose that reads it shows which order it is in.
bool seems_channel_last(const Network& network, const std::string& input, size_t rank) {
  const std::string to_back = fmt::format("[{}]", fmt::join(inverse(channels_to_front(rank)), ","));
  for (const NetOp& op : network.ops) {
    if (std::ranges::find(op.inputs, input) == op.inputs.end()) continue;
    if (op.attributes.contains("perm")) return replace_all(op.attributes.at("perm"), " ", "") != to_back;
    if (to_lower(op.type).find("conv") != std::string::npos && op.type != "Convert") return true;
  }
  return network.converter.find("onnx") != std::string::npos;
}

Permutation settle_layout(const NetTensor& tensor, const Shape& device, const Shape& wanted, const Network& network,
                          Notes& notes) {
  if (tensor.to_source && shapes_agree(permuted(device, *tensor.to_source), wanted)) return *tensor.to_source;
  Permutation same = same_order(device.size());
  Permutation moved = channels_to_front(device.size());
  const bool fits_same = shapes_agree(device, wanted);
  const bool fits_moved = moved != same && shapes_agree(permuted(device, moved), wanted);
  if (fits_same && fits_moved && without_ones(device).size() > 1) {
    const bool channel_last = seems_channel_last(network, tensor.name, device.size());
    notes.guess("The sizes of input '{}' ({}) fit both layouts; from the converted graph it was taken to be {}.",
                tensor.name, to_string(device), channel_last ? "channel-last" : "in the reference's layout");
    return channel_last ? moved : same;
  }
  if (fits_same) return same;
  if (fits_moved) return moved;
  if (shapes_agree(permuted(device, inverse(moved)), wanted)) return inverse(moved);
  if (shapes_agree(without_ones(device), without_ones(wanted))) return same;
  fail("input '{}' is {} in the converted model and {} in the reference; check that one was made from the other",
       tensor.name, to_string(device), to_string(wanted));
}

InputLink link_described(const ValueInfo& input, const NetTensor& tensor, const Network& network, Notes& notes) {
  InputLink link{input.name, tensor};
  if (!tensor.shape) fail("the description of the converted model gives no shape for its input '{}'", tensor.name);
  link.device.to_source = settle_layout(tensor, *tensor.shape, input.shape.value_or(*tensor.shape), network, notes);
  return link;
}

InputLink link_undescribed(const ValueInfo& input, Notes& notes) {
  const Shape shape = input.shape.value_or(Shape{-1});
  const bool is_colour_image = shape.size() == 4 && shape[1] > 1 && shape[1] <= most_image_channels &&
                               (shape[3] < 0 || shape[3] > most_image_channels);
  const Permutation order = is_colour_image ? channels_to_front(shape.size()) : same_order(shape.size());
  if (without_ones(shape).size() > 1) {
    notes.guess(
        "Nothing describes the converted model's input '{}', so its files were read as {}; pass "
        "its dlc-info output or _net.json with --metadata.",
        input.name, to_string(permuted(shape, inverse(order))));
  }
  return {input.name, {.name = input.name, .shape = permuted(shape, inverse(order)), .to_source = order}};
}

}  // namespace

std::vector<InputLink> link_inputs(const Graph& reference, const Network& network, Notes& notes) {
  const std::vector<const NetTensor*> described = network.with_role(Role::input);
  std::vector<InputLink> links;
  NameIndex index;
  std::vector<std::string> names;
  for (const ValueInfo& input : reference.inputs) {
    if (described.empty()) links.push_back(link_undescribed(input, notes));
    index.add(input.name);
    names.push_back(input.name);
  }
  for (const NetTensor* tensor : described) {
    std::optional<std::string> name = index.find(tensor->name);
    if (!name && names.size() == 1 && described.size() == 1) name = names.front();
    if (!name) {
      fail("the converted model has an input '{}', but the reference has {}; use the ONNX file that was converted",
           tensor->name, list_some(names));
    }
    links.push_back(link_described(*reference.find_input(*name), *tensor, network, notes));
  }
  return links;
}

Tensor to_device_layout(const InputLink& link, const Tensor& input) {
  const Shape device = link.device.shape.value_or(Shape{});
  const Permutation order = link.device.to_source.value_or(Permutation{});
  const Shape expected = permuted(device, order);
  if (!shapes_agree(input.shape(), expected) && !shapes_agree(without_ones(input.shape()), without_ones(expected))) {
    // The runner would join short files into one batch without a word.
    fail("input '{}' of a sample is {}, but the converted model takes {}", link.reference, to_string(input.shape()),
         to_string(expected));
  }
  const Tensor real = convert(input, DType::f32);
  if (is_integer(input.dtype()) && convert(real, input.dtype()).bytes() != input.bytes()) {
    fail("input '{}' holds integers too large for the float32 files that snpe-net-run reads", link.reference);
  }
  if (real.shape().size() != order.size()) return is_fixed(device) ? real.reshaped(device) : real;
  return transpose(real, inverse(order));
}

Graph inputs_of(const Network& network, bool channel_first) {
  Graph graph;
  for (const NetTensor* input : network.with_role(Role::input)) {
    std::optional<Shape> shape = input->shape;
    if (shape && channel_first) shape = permuted(*shape, channels_to_front(shape->size()));
    graph.inputs.push_back({.name = input->name, .dtype = DType::f32, .shape = shape});
  }
  return graph;
}

}  // namespace layerscope::qualcomm
