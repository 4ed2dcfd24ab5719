#include "commands/backends.h"

#include "backends/foreign/foreign_model.h"
#include "base/error.h"
#include "formats/model_file/model_file.h"

namespace layerscope {
namespace {

[[noreturn]] void explain_refusal(const std::string& location) {
  std::error_code ignored;
  if (location.empty()) fail("no target was given");
  if (!std::filesystem::exists(location, ignored)) fail("{}: no such file or folder", location);
  if (std::filesystem::is_directory(location, ignored)) {
    fail("{}: found no tensor dumps or vendor artifacts in this folder", location);
  }
  if (read_head(location, 1).empty()) fail("{}: found an empty file, expected a model", location);
  refuse_foreign_model(location);
  fail(
      "{}: found an unknown kind of file, expected an .onnx model, a .tflite model, a .dlc, an encodings file, or a "
      "folder of dumps or vendor artifacts",
      location);
}

}  // namespace

Graph load_reference(const Path& path, HybridLayers hybrid) {
  if (!looks_like_model(path)) refuse_foreign_model(path);
  Graph model = load_model(path, hybrid);
  for (const Backend& backend : all_backends()) {
    if (backend.standardize) backend.standardize(model);
  }
  return model;
}

std::vector<std::shared_ptr<Target>> open_targets(const TargetRequest& request) {
  const Backend* best = nullptr;
  int best_score = 0;
  for (const Backend& backend : all_backends()) {
    if (const int score = backend.recognize(request); score > best_score) {
      best = &backend;
      best_score = score;
    }
  }
  if (best == nullptr) explain_refusal(request.location);
  return best->open(request);
}

}  // namespace layerscope
