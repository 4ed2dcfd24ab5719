#include "backends/foreign/foreign_model.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

struct ForeignFormat {
  const char* what;
  std::vector<std::string_view> extensions;
  std::string_view first_bytes;  // A pattern; empty where only the extension tells.
  const char* advice;
};

const std::vector<ForeignFormat>& foreign_formats() {
  static const std::vector<ForeignFormat> formats = {
      {"an RKNN model",
       {".rknn"},
       "RKNN*",
       "In rknn-toolkit2, call accuracy_analysis() after build() for each sample; its simulator/npy folder holds that "
       "sample's dumps"},
      {"an OpenVINO model",
       {".xml"},
       "*<net *",
       "In Python, layerscope.OpenVINO(path) is a target that runs it. Or make each operator an output with "
       "model.add_outputs(), and save the results as .npy dumps"},
      {"an ncnn model",
       {".param"},
       "7767517*",
       "Run it with extractor.set_light_mode(False), and save extract(name) of every blob as .npy dumps"},
      {"an MNN model",
       {".mnn"},
       "",
       "Run it with runSessionWithCallBackInfo(), and save each operator's output under its name as .npy dumps"},
      {"an nncase model",
       {".kmodel"},
       "LDMK*",
       "Compile it with dump_ir and dump_quant_error on; the folder eval_marker_with_accumulated_error holds the "
       "dumps"},
      {"a compiled Horizon model",
       {".hbm"},
       "",
       "Give the *_calibrated_model.onnx of its build, or dumps from hb_mapper infer or hrt_bin_dump "
       "(docs/horizon.md)"},
      {"a TensorRT engine",
       {".engine", ".plan", ".trt"},
       "",
       "Build it with every layer's result marked as an output, and save those as .npy dumps"},
      {"a PyTorch file",
       {".pt", ".pth", ".pt2"},
       "",
       "Export the float model to ONNX as the reference. In Python, layerscope.PyTorch(module) is a target; or save "
       "each module's output as .npy dumps"},
      {"a Keras model",
       {".keras", ".h5"},
       "",
       "Convert it to a float .tflite file or to ONNX as the reference, or save each layer's output as .npy dumps"},
  };
  return formats;
}

}  // namespace

void refuse_foreign_model(const Path& path) {
  constexpr size_t head_bytes = 128;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  const std::string head = read_head(path, head_bytes);
  for (const ForeignFormat& format : foreign_formats()) {
    const bool has_marks = !format.first_bytes.empty() && glob_match(format.first_bytes, head);
    if (!has_marks && std::ranges::count(format.extensions, extension_of(path)) == 0) continue;
    fail(
        "{}: found {}, which layerscope does not read. {}. Give the float ONNX or TFLite model first, then a folder "
        "that "
        "has one folder of dumps for each sample (docs/dumps.md)",
        path.string(), format.what, format.advice);
  }
}

}  // namespace layerscope
