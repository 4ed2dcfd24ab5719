#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/fields.h"
#include "model/graph.h"

namespace layerscope {

// The places in a model's tensors that hold only the padding of a sequence. The functions take a sample's inputs,
// and find no padding if the mask is not among them.
struct Padding {
  std::string mask;                                  // The input that marks it; empty if there is none.
  int64_t padded_value = 0;                          // What the mask holds there.
  std::map<std::string, std::vector<int64_t>> axes;  // For each tensor, those that run along the sequence.
  LAYERSCOPE_FIELDS(mask, padded_value, axes);

  bool occurs_in(const TensorMap& inputs) const;
  // For each element, whether it is padding. Empty if none is.
  std::vector<uint8_t> places(const std::string& tensor, const Shape& shape, const TensorMap& inputs) const;
  // `value`, with the elements of `filler` in the padding. `filler` has that shape, or one element.
  Tensor filled(const std::string& tensor, const Tensor& value, const Tensor& filler, const TensorMap& inputs) const;
  Tensor zeroed(const std::string& tensor, const Tensor& value, const TensorMap& inputs) const;
};

// Finds it by experiment, with `run` giving all of a model's tensors. An input is a mask of padding if other content in
// the places that it hides changes only those places in the outputs. Whatever does change is the padding.
Padding find_padding(const Graph& model, const TensorMap& inputs,
                     const std::function<TensorMap(const TensorMap&)>& run);

}  // namespace layerscope
