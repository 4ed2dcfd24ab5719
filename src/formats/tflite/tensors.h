#pragma once

#include <tflite_schema.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/encoding.h"

namespace layerscope::tflite {

// A field that the file leaves out is empty.
template <typename T>
auto list_of(const flatbuffers::Vector<T>* stored) {
  std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, typename flatbuffers::Vector<T>::return_type>> items;
  if (stored != nullptr) items.assign(stored->begin(), stored->end());
  return items;
}
inline std::string text_of(const flatbuffers::String* stored) { return stored != nullptr ? stored->str() : ""; }

// Undefined for types without numbers. A complex tensor is float32, with a last axis of 2 that its shape leaves out.
DType stored_type(const schema::Tensor& tensor);
Shape declared_shape(const schema::Tensor& tensor);
std::optional<Encoding> declared_encoding(const schema::Tensor& tensor);
// The elements of a constant, dense and as stored; empty for a tensor that is computed. `file` holds `model`.
std::optional<Tensor> stored_constant(const schema::Tensor& tensor, const schema::Model& model, std::string_view file);

}  // namespace layerscope::tflite
