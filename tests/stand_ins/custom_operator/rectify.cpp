// A library with one custom operator, example.Rectify, which computes Relu.

#define ORT_API_MANUAL_INIT
#include <core/session/onnxruntime_cxx_api.h>

#include <algorithm>

namespace {

struct RectifyKernel {
  static void Compute(OrtKernelContext* native) {
    const Ort::KernelContext context(native);
    const auto input = context.GetInput(0).GetTensorTypeAndShapeInfo();
    const auto* values = context.GetInput(0).GetTensorData<float>();
    std::transform(values, values + input.GetElementCount(),
                   context.GetOutput(0, input.GetShape()).GetTensorMutableData<float>(),
                   [](float value) { return std::max(value, 0.0F); });
  }
};

struct Rectify : Ort::CustomOpBase<Rectify, RectifyKernel> {
  static void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* /*info*/) { return new RectifyKernel; }
  static const char* GetName() { return "Rectify"; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  static ONNXTensorElementDataType GetOutputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const Rectify rectify;
  static const Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("example");
    made.Add(&rectify);
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
