#include "commands/backends.h"

#include "base/error.h"

namespace layerscope {
namespace {

[[noreturn]] void explain_refusal(const std::string& location) {
  std::error_code ignored;
  if (location.empty()) fail("no target was given");
  if (!std::filesystem::exists(location, ignored)) fail("{}: no such file or folder", location);
  if (std::filesystem::is_directory(location, ignored)) {
    fail("{}: found no tensor dumps or vendor artifacts in this folder", location);
  }
  const std::string head = read_head(location, 8);
  if (head.empty()) fail("{}: found an empty file, expected a model", location);
  if (head.ends_with("TFL3") || extension_of(location) == ".tflite") {
    fail(
        "{}: found a TensorFlow Lite model, which layerscope does not run. Bring its dumps instead: run it with "
        "LiteRT's Interpreter(experimental_preserve_all_tensors=True), save each tensor as <name>.npy in one folder "
        "for each sample, and give the folder above those as the target (docs/dumps.md)",
        location);
  }
  fail("{}: found an unknown kind of file, expected an .onnx model, a .dlc, or a folder of dumps or vendor artifacts",
       location);
}

}  // namespace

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
