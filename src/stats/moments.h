#pragma once

#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace layerscope {

// What each channel of a float32 tensor held, over any number of samples. The extremes take in 0.
struct ChannelMoments {
  std::vector<float> lowest;
  std::vector<float> highest;
  std::vector<double> squares;
  double positions = 0;

  void add(const Tensor& tensor, int64_t axis);
};

// The mean and the products of the values that some weights multiply: `size` of them in each row.
class InputMoments {
 public:
  explicit InputMoments(size_t size) : sums_(size), products_(size * size) {}
  void add(std::span<const float> rows);

  size_t size() const { return sums_.size(); }
  double count() const { return count_; }
  double mean(size_t index) const { return sums_[index] / count_; }
  // Where a bias cancels the mean error, only what varies about the mean counts.
  double product(size_t row, size_t column, bool about_mean) const;
  // An upper triangle, by rows: how much of each weight's rounding error to take from each later weight, so that the
  // sum of their products with these inputs changes least. This is the update of Optimal Brain Quantization.
  std::vector<float> compensation(bool about_mean) const;

 private:
  std::vector<double> sums_;
  std::vector<double> products_;
  double count_ = 0;
};

// Rounds a row of weights from the left, each to one of its two neighbours, passing its error on by `compensation`.
void round_with_compensation(std::span<float> weights, std::span<const float> nearest, std::span<const float> other,
                             std::span<const float> compensation);

}  // namespace layerscope
