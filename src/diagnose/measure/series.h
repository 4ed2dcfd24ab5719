#pragma once

#include <optional>
#include <vector>

#include "diagnose/measure/subject.h"

namespace layerscope::diagnosis {

// One float32 tensor over a few samples. Two series that meet have the same shapes.
using Series = std::vector<Tensor>;

template <typename Visitor>
void for_each_value(const Series& series, const Visitor& visit) {
  for (const Tensor& tensor : series) {
    for (const float value : tensor.values<float>()) visit(value);
  }
}

template <typename Visitor>
void for_each_pair(const Series& a, const Series& b, const Visitor& visit) {
  for (size_t sample = 0; sample < a.size(); ++sample) {
    const auto left = a[sample].values<float>();
    const auto right = b[sample].values<float>();
    for (size_t i = 0; i < left.size(); ++i) visit(left[i], right[i]);
  }
}

template <typename Function>
Tensor mapped(const Tensor& tensor, const Function& function) {
  Tensor result = tensor.clone();
  for (float& value : result.mutable_values<float>()) value = static_cast<float>(function(value));
  return result;
}

template <typename Function>
Series mapped(const Series& series, const Function& function) {
  Series result;
  for (const Tensor& tensor : series) result.push_back(mapped(tensor, function));
  return result;
}

inline double square(double value) { return value * value; }
size_t value_count(const Series& series);
double energy(const Series& series);
// The energy of the difference.
double distance(const Series& a, const Series& b);
Interval extent(const Series& series);
Series clamped(const Series& series, const Interval& interval);

// The least-squares line y = gain * x + offset.
class LineFit {
 public:
  void add(double x, double y);
  double count() const { return count_; }
  // 1 if x does not vary.
  double gain() const;
  double offset() const { return count_ > 0 ? (y_ - gain() * x_) / count_ : 0; }
  double correlation() const;

 private:
  double count_ = 0, x_ = 0, y_ = 0, xx_ = 0, xy_ = 0, yy_ = 0;
};

// The distance between the evenly spaced levels that hold all the values and zero, if there are such levels.
std::optional<double> estimate_step(const Series& series);
// True if a 16-bit float type holds all the values exactly.
bool fits_type(const Series& series, DType dtype);

}  // namespace layerscope::diagnosis
