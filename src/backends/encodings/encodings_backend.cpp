#include "backends/encodings/completed_target.h"
#include "backends/encodings/encoded_network.h"
#include "backends/onnx/graph_target.h"

namespace layerscope {
namespace {

class EncodingsTarget final : public GraphTarget {
 public:
  EncodingsTarget(const Network& network, const TargetRequest& request)
      : GraphTarget(lower(network), "encodings", request) {
    info_.simulated = true;
    info_.notes.fact(
        "{} was applied to the reference, with each weight rounded to its nearest code. What the file does not list "
        "stays in float.",
        info_.name);
  }
};

std::vector<std::shared_ptr<Target>> open_encodings(const TargetRequest& request) {
  const EncodingsFile file = read_encodings(request.location);
  if (const std::optional<Network> network = encoded_network(*request.reference, file, request.location)) {
    return {std::make_shared<EncodingsTarget>(*network, request)};
  }
  return {make_completed_target(file.tensors, request, file.notes)};
}

}  // namespace

// Without a model and inputs, such a file only describes a converted network.
Backend encodings_backend() {
  return {.kind = "encodings",
          .recognize =
              [](const TargetRequest& request) {
                return request.reference && request.samples && is_encodings_file(request.location) ? 3 : 0;
              },
          .open = open_encodings};
}

}  // namespace layerscope
