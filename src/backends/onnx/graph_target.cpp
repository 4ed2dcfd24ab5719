#include "backends/onnx/graph_target.h"

#include "backends/onnx/onnx_target.h"
#include "base/hash.h"

namespace layerscope {

GraphTarget::GraphTarget(const Graph& model, const std::string& kind, const TargetRequest& request)
    : runner_(make_onnx_target(model, model_target_name(request), {}, request.reference->inputs)),
      info_(runner_->info()) {
  info_.kind = kind;
  info_.path = request.location;
  info_.sha256 = sha256({MappedFile(request.location).bytes()});
}

std::string model_target_name(const TargetRequest& request) {
  const Path file = Path(request.location).filename();
  return request.reference && file == Path(request.reference->origin).filename() ? request.location : file.string();
}

}  // namespace layerscope
