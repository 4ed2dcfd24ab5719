#include "align/structure/likeness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/convert.h"

namespace layerscope::structure {
namespace {

constexpr size_t sketch_size = 512;
constexpr double worst_fit_db = -100;
constexpr double best_fit_db = 200;
constexpr size_t most_permuted_axes = 5;

std::vector<Permutation> permutations_onto(const Shape& from, const Shape& onto) {
  std::vector<Permutation> found;
  if (from.size() > most_permuted_axes) return found;
  const Shape wanted = without_ones(onto);
  Permutation order(from.size());
  std::iota(order.begin(), order.end(), 0);
  while (std::ranges::next_permutation(order).found) {
    const Shape shape = permuted(from, order);
    if (from.size() == onto.size() ? shape == onto : without_ones(shape) == wanted) found.push_back(order);
  }
  return found;
}

}  // namespace

Sketch sketch_of(const Tensor& tensor) {
  if (!tensor.is_numeric()) return {};
  if (tensor.size() <= sketch_size) return to_doubles(tensor);
  const size_t width = element_size(tensor.dtype());
  std::string picked;
  for (size_t i = 0; i < sketch_size; ++i) {
    // Steps of the golden ratio never fall into step with a row or a channel.
    const double place = std::fmod(static_cast<double>(i) * std::numbers::phi, 1.0);
    picked += tensor.bytes().substr(static_cast<size_t>(place * static_cast<double>(tensor.size())) * width, width);
  }
  return to_doubles(Tensor::from_bytes(tensor.dtype(), {sketch_size}, picked));
}

double fit_db(const Sketch& reference, const Sketch& target) {
  if (reference.size() != target.size()) return worst_fit_db;
  double count = 0;
  double sum = 0;
  double energy = 0;
  double error = 0;
  for (size_t i = 0; i < reference.size(); ++i) {
    if (!std::isfinite(reference[i]) || !std::isfinite(target[i])) continue;
    count += 1;
    sum += reference[i];
    energy += reference[i] * reference[i];
    error += (target[i] - reference[i]) * (target[i] - reference[i]);
  }
  const double variation = count > 0 ? energy - sum * sum / count : 0;
  // A constant fits too many things to be evidence.
  if (variation <= 1e-12 * energy) return error == 0 ? 0 : worst_fit_db;
  return std::clamp(10 * std::log10(variation / error), worst_fit_db, best_fit_db);
}

double closeness(const Sketch& a, const Sketch& b) {
  if (a.size() != b.size()) return 0;
  double energy = 0;
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) continue;
    energy += a[i] * a[i] + b[i] * b[i];
    distance += (a[i] - b[i]) * (a[i] - b[i]);
  }
  return distance == 0 ? 1 : std::max(0.0, 1 - distance / energy);
}

Orientation orient(const Tensor& reference, const Tensor& target) {
  if (!reference.is_numeric() || !target.is_numeric() || reference.size() != target.size()) return {{}, worst_fit_db};
  const Sketch wanted = sketch_of(reference);
  Orientation plain{{.reshape = reference.shape() != target.shape()}, fit_db(wanted, sketch_of(target))};
  constexpr double beyond_doubt_db = 20;
  if (plain.fit_db >= beyond_doubt_db) return plain;
  Orientation best = plain;
  const std::vector<Permutation> orders = permutations_onto(target.shape(), reference.shape());
  for (const Permutation& order : orders) {
    const double fit = fit_db(wanted, sketch_of(transpose(target, order)));
    if (fit > best.fit_db || !best.reading.permutation) best = {{.permutation = order, .reshape = true}, fit};
  }
  if (best.fit_db >= convincing_fit_db && best.fit_db >= plain.fit_db + clear_margin_db) return best;
  // Where the values tell nothing, sizes in another order still speak for a transpose.
  const bool sizes_moved = without_ones(reference.shape()) != without_ones(target.shape());
  return sizes_moved && plain.fit_db < convincing_fit_db ? best : plain;
}

}  // namespace layerscope::structure
