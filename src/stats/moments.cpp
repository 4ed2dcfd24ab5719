#include "stats/moments.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <utility>

namespace layerscope {
namespace {

using FloatRows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Floats = Eigen::Map<Eigen::ArrayXf>;

// As shares of the mean variance. Few rows show correlations that other data will not have, so they count for less.
constexpr double least_damping = 0.01;
constexpr double damping_per_column_of_a_row = 0.25;

}  // namespace

void ChannelMoments::add(const Tensor& tensor, int64_t axis) {
  const auto [outer, size, inner] = split_at(tensor.shape(), axis);
  if (tensor.size() == 0 || (positions > 0 && size != std::ssize(squares))) return;
  lowest.resize(size);
  highest.resize(size);
  squares.resize(size);
  Floats low(lowest.data(), size);
  Floats high(highest.data(), size);
  Eigen::Map<Eigen::ArrayXd> energy(squares.data(), size);
  for (int64_t part = 0; part < outer; ++part) {
    const float* first = &tensor.values<float>()[part * size * inner];
    if (inner == 1) {
      const Eigen::Map<const Eigen::ArrayXf> values(first, size);
      low = low.min(values);
      high = high.max(values);
      energy += values.square().cast<double>();
      continue;
    }
    for (int64_t channel = 0; channel < size; ++channel) {
      const Eigen::Map<const Eigen::ArrayXf> values(first + channel * inner, inner);
      low[channel] = std::min(low[channel], values.minCoeff());
      high[channel] = std::max(high[channel], values.maxCoeff());
      energy[channel] += values.square().sum();
    }
  }
  positions += static_cast<double>(outer * inner);
}

void InputMoments::add(std::span<const float> rows) {
  const Eigen::Index columns = std::ssize(sums_);
  const Eigen::Index count = std::ssize(rows) / columns;
  if (count == 0) return;
  // Float32 would lose a small variance beside a large mean.
  const Eigen::Map<const FloatRows> values(rows.data(), count, columns);
  const Eigen::RowVectorXf mean = values.colwise().mean();
  const FloatRows centred = values.rowwise() - mean;
  const Eigen::VectorXd sum = mean.cast<double>().transpose() * static_cast<double>(count);
  Eigen::MatrixXf spread = Eigen::MatrixXf::Zero(columns, columns);
  spread.selfadjointView<Eigen::Lower>().rankUpdate(centred.transpose());
  Eigen::Map<Eigen::MatrixXd>(products_.data(), columns, columns) += spread.cast<double>() + sum * mean.cast<double>();
  Eigen::Map<Eigen::VectorXd>(sums_.data(), columns) += sum;
  count_ += static_cast<double>(count);
}

double InputMoments::product(size_t row, size_t column, bool about_mean) const {
  const double whole = products_[std::min(row, column) * size() + std::max(row, column)] / count_;
  return about_mean ? whole - mean(row) * mean(column) : whole;
}

std::vector<float> InputMoments::compensation(bool about_mean) const {
  const Eigen::Index columns = std::ssize(sums_);
  // In reverse order, the inverse of Cholesky's factor is the upper factor of the inverse.
  Eigen::MatrixXf reversed(columns, columns);
  double variance = 0;
  for (Eigen::Index row = 0; row < columns; ++row) {
    variance += product(row, row, true) / static_cast<double>(columns);
    for (Eigen::Index column = 0; column < columns; ++column)
      reversed(columns - 1 - row, columns - 1 - column) = static_cast<float>(product(row, column, about_mean));
  }
  const double damping = least_damping + damping_per_column_of_a_row * static_cast<double>(columns) / count_;
  reversed.diagonal().array() += static_cast<float>(damping * variance);
  std::vector<float> shares(columns * columns);
  const Eigen::LLT<Eigen::MatrixXf> factor(reversed);
  if (factor.info() != Eigen::Success) return shares;
  Eigen::MatrixXf inverse = Eigen::MatrixXf::Identity(columns, columns);
  factor.matrixL().solveInPlace(inverse);
  if (!inverse.allFinite()) return shares;
  for (Eigen::Index row = 0; row < columns; ++row) {
    const Eigen::Index at = columns - 1 - row;
    for (Eigen::Index column = row + 1; column < columns; ++column)
      shares[row * columns + column] = inverse(at, columns - 1 - column) / inverse(at, at);
  }
  return shares;
}

void round_with_compensation(std::span<float> weights, std::span<const float> nearest, std::span<const float> other,
                             std::span<const float> compensation) {
  const size_t size = weights.size();
  for (size_t at = 0; at < size; ++at) {
    const float rounded =
        std::abs(weights[at] - other[at]) < std::abs(weights[at] - nearest[at]) ? other[at] : nearest[at];
    const float error = std::exchange(weights[at], rounded) - rounded;
    const float* shares = &compensation[at * size];
    for (size_t later = at + 1; later < size; ++later) weights[later] -= error * shares[later];
  }
}

}  // namespace layerscope
