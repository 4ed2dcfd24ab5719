#include "fix/structure/weight_rows.h"

#include <numeric>

#include "model/channels.h"
#include "tensor/convert.h"

namespace layerscope {

std::optional<WeightRows> WeightRows::of(const Node& product, const Shape& weights) {
  const bool convolves = is(product, trait::convolves);
  if (!is(product, trait::plain_product) || weights.size() < 2 || (!convolves && weights.size() != 2) ||
      product.get<int64_t>("transA", 0) != 0 || element_count(weights) == 0)
    return std::nullopt;
  WeightRows rows;
  rows.shape_ = weights;
  rows.groups = product.get<int64_t>("group", 1);
  rows.outputs = output_channels(product, weights);
  rows.channels = input_channels(product, weights) / rows.groups;
  rows.taps = split_at(weights, 1).inner;
  if (weight_axis(product, 1, weights) == 0) return rows;
  if (rows.groups != 1) return std::nullopt;
  rows.order_.resize(weights.size());
  std::iota(rows.order_.begin(), rows.order_.end(), 0);
  std::swap(rows.order_[0], rows.order_[1]);
  return rows;
}

Tensor WeightRows::rows_of(const Tensor& weights) const {
  return order_.empty() ? weights : transpose(weights, order_);
}

Tensor WeightRows::weights_of(const Tensor& rows) const {
  return order_.empty() ? rows.reshaped(shape_) : transpose(rows.reshaped(permuted(shape_, order_)), order_);
}

}  // namespace layerscope
