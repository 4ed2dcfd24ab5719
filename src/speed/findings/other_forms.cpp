#include "speed/findings/other_forms.h"

#include <fmt/format.h>

#include "base/text.h"
#include "hardware/support.h"
#include "model/operators.h"

namespace layerscope::speed {
namespace {

std::string by_rewrite(std::string_view how) {
  return fmt::format("{}. `layerscope fix --faster` does that where the device's profile shows a gain.", how);
}

// Asks the profile about a small and ordinary use of SpaceToDepth or DepthToSpace.
bool takes_block_operator(const DeviceProfile& profile, const std::string& op) {
  const ValueInfo wide{"wide", DType::f32, Shape{1, 8, 16, 16}};
  const ValueInfo deep{"deep", DType::f32, Shape{1, 32, 8, 8}};
  const auto [input, output] = op == "SpaceToDepth" ? std::pair(wide, deep) : std::pair(deep, wide);
  const Node node{op, op, {input.name}, {output.name}, {{"blocksize", int64_t{2}}}};
  const Graph graph{.nodes = {node}, .inputs = {input}, .outputs = {output}};
  const ValueInfos values = {{wide.name, wide}, {deep.name, deep}};
  return !refusal(graph.nodes.front(), ModelView(graph, values), profile);
}

std::string through(const std::string& op, const DeviceProfile* profile, std::string_view how,
                    std::string_view otherwise) {
  if (profile == nullptr)
    return fmt::format("{}, if the device is fast at {}. {}", how, op,
                       "If not, " + to_lower(otherwise.substr(0, 1)).append(otherwise.substr(1)));
  return takes_block_operator(*profile, op) ? by_rewrite(how) : std::string(otherwise);
}

}  // namespace

std::string other_form_of_stride(const DeviceProfile* profile) {
  return through("SpaceToDepth", profile, "Write the stride as a SpaceToDepth before a Conv",
                 "Retrain with more channels in a strided layer, or with a smaller input and no stride.");
}

std::string other_form_of(const std::string& op, const DeviceProfile* profile) {
  if (op == "ConvTranspose") {
    return through("DepthToSpace", profile, "Write it as a Conv and a DepthToSpace",
                   "Retrain with a Resize and a Conv in its place.");
  }
  if (is(op, trait::convolves)) {
    return through("SpaceToDepth", profile,
                   "Write a stride as a SpaceToDepth before a Conv, and pad an odd kernel with zeros",
                   "Pad an odd kernel with zeros, or retrain with a stride and a kernel that the device has.");
  }
  if (is(op, trait::recurrent)) return by_rewrite("Unroll it over its steps");
  if (is(op, trait::multiplies_matrices)) return by_rewrite("With constant weights, write it as a 1x1 Conv");
  if (is(op, trait::pools | trait::averages)) {
    return by_rewrite("Write a large window as a chain of small ones") +
           " For a window that is not square, retrain with a strided Conv.";
  }
  if (is(op, trait::transposes)) return by_rewrite("Cancel it against another, or split it into steps of four axes");
  if (is_among(op, "Softmax LogSoftmax")) return by_rewrite("Transpose its axis to the last place");
  if (is_among(op, "Gelu Reciprocal")) return by_rewrite("Spell it out in simpler operators");
  if (is(op, trait::resamples)) return "Retrain with nearest or linear resizing by a power of 2.";
  if (is(op, trait::activation)) return "Retrain with an activation that the device has, such as Relu.";
  if (is(op, trait::looks_up)) return "Look the rows up in the application, and give them to the model as an input.";
  if (is(op, trait::pointwise | trait::rearranges | trait::joins | trait::picks)) {
    return "Accelerators mostly take this on tensors of four axes with fixed sizes. Export the layers around it in "
           "that form, with constants folded.";
  }
  return "Export it as operators that the device has, or split the model here and run it in the application.";
}

}  // namespace layerscope::speed
