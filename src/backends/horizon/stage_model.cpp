#include "backends/horizon/stage_model.h"

#include <algorithm>

#include "backends/horizon/pixel_input.h"
#include "backends/horizon/private_operators.h"
#include "backends/onnx/graph_target.h"
#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "model/ports.h"
#include "model/topology.h"

namespace layerscope::horizon {
namespace {

// With layer_out_dump, every dumped tensor is an output too.
void drop_debug_outputs(Graph& model, const Graph& reference) {
  if (!std::ranges::all_of(reference.outputs, [&](const ValueInfo& output) { return model.is_output(output.name); }))
    return;
  std::erase_if(model.outputs, [&](const ValueInfo& output) { return !reference.is_output(output.name); });
}

class StageModelTarget final : public GraphTarget {
 public:
  StageModelTarget(const Graph& model, std::vector<PixelInput> pixels, const TargetRequest& request)
      : GraphTarget(model, "horizon", request), pixels_(std::move(pixels)) {
    for (const auto& [ours, theirs] : match_ports(request.reference->inputs, model.inputs)) sources_[theirs] = ours;
    for (const PixelInput& input : pixels_) input.explain(info_.name, info_.notes);
    const auto rounds = [](const Node& node) { return node.op == "QuantizeLinear"; };
    info_.simulated = std::ranges::any_of(model.nodes, rounds);
    if (info_.simulated) {
      info_.notes.fact(
          "{}: it rounds between float operators. The BPU's integer arithmetic is near that, but not equal.",
          info_.name);
    }
  }

  std::vector<TensorMap> run(std::span<const Sample> samples) override {
    std::vector<Sample> seen(samples.begin(), samples.end());
    for (Sample& sample : seen) {
      for (const PixelInput& input : pixels_) {
        Tensor& value = sample.inputs.at(sources_.at(input.name()));
        value = input.through_pixels(value);
      }
    }
    return GraphTarget::run(seen);
  }

 private:
  std::vector<PixelInput> pixels_;
  std::map<std::string, std::string> sources_;  // The reference's input for each of the model's.
};

}  // namespace

bool is_stage_model(const Path& path) {
  // The entry among the model's operator sets: field 1, of 7 bytes, and then field 2. It comes after the weights.
  constexpr std::string_view mark = "\n\x07horizon\x10";
  constexpr size_t tail_bytes = size_t{1} << 20;
  if (!looks_like_onnx(path)) return false;
  const MappedFile file(path);
  return file.bytes().substr(file.bytes().size() - std::min(file.bytes().size(), tail_bytes)).find(mark) !=
         std::string_view::npos;
}

std::shared_ptr<Target> open_stage_model(const TargetRequest& request) {
  if (!request.reference) fail("{}: an ONNX target needs a reference model before it", request.location);
  Graph model = load_onnx(request.location);
  drop_debug_outputs(model, *request.reference);
  std::vector<PixelInput> pixels = PixelInput::split_off(model);
  return std::make_shared<StageModelTarget>(model, std::move(pixels), request);
}

void standardize_reference(Graph& graph) {
  if (!graph.opsets.contains(private_domain)) return;
  for (const PixelInput& input : PixelInput::split_off(graph)) {
    graph.notes.fact(
        "{}: its built-in preprocessing is left out, so '{}' takes what the model that it was built from takes",
        graph.origin, input.name());
  }
}

}  // namespace layerscope::horizon
