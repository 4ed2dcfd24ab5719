#pragma once

// Tensors to and from ONNX Runtime's values. For this folder only.

#include <core/session/onnxruntime_cxx_api.h>

#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace layerscope {

const Ort::MemoryInfo& cpu_memory();
DType dtype_from_runtime(ONNXTensorElementDataType type);

// The value views elements that it adds to `viewed`, which must outlive it.
Ort::Value to_value(const std::string& name, const Tensor& tensor, std::vector<Tensor>& viewed);
Tensor from_value(Ort::Value value);
// The same, but a sequence of numeric tensors gives all their elements in a row.
Tensor from_final_value(Ort::Value value);

}  // namespace layerscope
