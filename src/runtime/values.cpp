#include "runtime/values.h"

#include "base/error.h"
#include "formats/onnx/onnx_file.h"
#include "tensor/convert.h"

namespace layerscope {

const Ort::MemoryInfo& cpu_memory() {
  static const auto* const memory =
      new Ort::MemoryInfo(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault));
  return *memory;
}

// ONNX Runtime takes ONNX's numbers for types, but reports these two under numbers of its own.
DType dtype_from_runtime(ONNXTensorElementDataType type) {
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return DType::u2;
  return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 ? DType::i2 : static_cast<DType>(type);
}

Ort::Value to_value(const std::string& name, const Tensor& tensor, std::vector<Tensor>& viewed) {
  if (const std::vector<Tensor>* items = items_of(tensor)) {
    if (items->empty()) fail("input '{}' is an empty sequence, which ONNX Runtime's C interface cannot make", name);
    std::vector<Ort::Value> values;
    for (const Tensor& item : *items) values.push_back(to_value(name, item, viewed));
    return Ort::Value::CreateSequence(values);
  }
  const Shape& shape = tensor.shape();
  const auto type = static_cast<ONNXTensorElementDataType>(tensor.dtype());
  if (tensor.is_numeric() && tensor.size() > 0) {
    const std::string_view bytes = viewed.emplace_back(packed_bits(tensor)).bytes();
    return Ort::Value::CreateTensor(cpu_memory(), const_cast<char*>(bytes.data()), bytes.size(), shape.data(),
                                    shape.size(), type);
  }
  if (!tensor.is_numeric() && tensor.dtype() != DType::string) {
    fail("input '{}' is {}, and cannot be fed", name, tensor.opaque_kind());
  }
  Ort::Value value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(), type);
  const std::vector<std::string> strings = strings_of(tensor);
  for (size_t i = 0; i < strings.size(); ++i) value.FillStringTensorElement(strings[i].c_str(), i);
  return value;
}

Tensor from_value(Ort::Value value) {
  if (value == nullptr || !value.HasValue()) return Tensor::opaque("an empty optional");
  if (!value.IsTensor()) return Tensor::opaque("a sequence or a map");
  const auto info = value.GetTensorTypeAndShapeInfo();
  const DType dtype = dtype_from_runtime(info.GetElementType());
  if (dtype == DType::string) {
    std::vector<std::string> strings(info.GetElementCount());
    for (size_t i = 0; i < strings.size(); ++i) strings[i] = value.GetStringTensorElement(i);
    return string_tensor(info.GetShape(), strings);
  }
  if (element_size(dtype) == 0) {
    return Tensor::opaque("of a type that layerscope does not compute with", dtype, info.GetShape());
  }
  const auto* data = static_cast<const char*>(value.GetTensorRawData());
  if (bit_width(dtype) < 8)
    return unpack_bits(dtype, info.GetShape(), {data, (info.GetElementCount() * bit_width(dtype) + 7) / 8});
  return {dtype, info.GetShape(), data, std::make_shared<Ort::Value>(std::move(value))};
}

Tensor from_final_value(Ort::Value value) {
  if (value == nullptr || !value.HasValue() || value.GetTypeInfo().GetONNXType() != ONNX_TYPE_SEQUENCE ||
      value.GetCount() == 0) {
    return from_value(std::move(value));
  }
  std::string bytes;
  Tensor item;
  for (size_t i = 0; i < value.GetCount(); ++i) {
    item = from_value(value.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions()));
    if (!item.is_numeric()) return from_value(std::move(value));
    bytes += item.bytes();
  }
  return Tensor::from_bytes(item.dtype(), {static_cast<int64_t>(bytes.size() / element_size(item.dtype()))}, bytes);
}

}  // namespace layerscope
