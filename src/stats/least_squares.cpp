#include "stats/least_squares.h"

#include <Eigen/Cholesky>
#include <numeric>

namespace layerscope {

std::vector<double> least_squares(const std::vector<std::vector<double>>& columns, const std::vector<double>& wanted) {
  const auto dot = [](const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  const Eigen::Index count = std::ssize(columns);
  Eigen::MatrixXd products(count, count);
  Eigen::VectorXd weights(count);
  for (Eigen::Index i = 0; i < count; ++i) {
    weights[i] = dot(columns[i], wanted);
    for (Eigen::Index k = 0; k < count; ++k) products(i, k) = dot(columns[i], columns[k]);
    products(i, i) *= 1 + 1e-7;  // Keeps the weights of nearly equal columns small.
  }
  weights = products.ldlt().solve(weights);
  return {weights.begin(), weights.end()};
}

}  // namespace layerscope
