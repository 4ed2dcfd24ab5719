#include "diagnose/hypotheses/slips.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "diagnose/measure/patterns.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {

std::optional<int64_t> colour_axis(const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (rank != 3 && rank != 4) return std::nullopt;
  for (const int64_t axis : {rank - 3, rank - 1}) {
    if (shape[axis] == 3) return axis;
  }
  for (const int64_t axis : {rank - 3, rank - 1}) {
    if (shape[axis] > 1 && shape[axis] <= 4) return axis;
  }
  return std::nullopt;
}

Transform normalise(std::vector<Line> lines) {
  return [lines = std::move(lines)](const Tensor& tensor) {
    const int64_t inner = lines.size() > 1 ? split_at(tensor.shape(), colour_axis(tensor.shape()).value()).inner : 1;
    size_t i = 0;
    return mapped(tensor, [&](float value) {
      const auto [gain, offset] = lines[i++ / inner % lines.size()];
      return gain * value + offset;
    });
  };
}

std::vector<Candidate> rearrangements(const Shape& shape) {
  const std::optional<int64_t> axis = colour_axis(shape);
  if (!axis) return {};
  const bool planar = *axis + 1 < std::ssize(shape);
  const auto moved = [axis = *axis, planar](bool forwards) {
    return [=](const Tensor& tensor) {
      Permutation order(tensor.shape().size());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.end() - 3, order.end() - (planar ? 2 : 1), order.end());
      const Tensor stored = forwards ? tensor : tensor.reshaped(permuted(tensor.shape(), order));
      return transpose(stored, forwards ? order : inverse(order)).reshaped(tensor.shape());
    };
  };
  const char* own = planar ? "CHW" : "HWC";
  const char* other = planar ? "HWC" : "CHW";
  std::vector<Candidate> all{{fmt::format("stored as {} but read as {}", other, own), moved(true)},
                             {fmt::format("stored as {} but read as {}", own, other), moved(false)}};
  if (shape[*axis] == 3) {
    all.push_back({"with its colour channels reversed (BGR for RGB)",
                   [axis = *axis](const Tensor& tensor) { return take_along(tensor, axis, {2, 1, 0}); }});
  }
  return all;
}

std::vector<Candidate> normalisations(const Shape& shape) {
  std::vector<Candidate> all{
      {"multiplied by 255", normalise({{255, 0}})},
      {"divided by 255, as if normalised twice", normalise({{1 / 255.0, 0}})},
      {"normalised twice, by (x - 0.5) / 0.5", normalise({{2, -1}})},
      {"normalised twice, by x / 127.5 - 1", normalise({{1 / 127.5, -1}})},
      {"as 0..255 in place of -1..1", normalise({{127.5, 127.5}})},
      {"as 0..1 in place of -1..1", normalise({{0.5, 0.5}})},
  };
  const std::optional<int64_t> axis = colour_axis(shape);
  if (!axis || shape[*axis] != 3) return all;
  constexpr std::array mean{0.485, 0.456, 0.406};
  constexpr std::array deviation{0.229, 0.224, 0.225};
  for (const double top : {1, 255}) {
    std::vector<Line> again;
    std::vector<Line> undone;
    for (size_t c = 0; c < 3; ++c) {
      again.emplace_back(1 / (top * deviation[c]), -mean[c] / deviation[c]);
      undone.emplace_back(top * deviation[c], top * mean[c]);
    }
    all.push_back(
        {fmt::format("normalised twice, with ImageNet's mean and deviation for 0..{}", top), normalise(again)});
    all.push_back({fmt::format("as 0..{}, without ImageNet's normalisation", top), normalise(undone)});
  }
  return all;
}

}  // namespace layerscope::diagnosis
