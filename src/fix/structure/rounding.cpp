// Repairs that round the weights of every product again.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "fix/editor.h"
#include "fix/structure/repairs.h"
#include "fix/structure/weight_rows.h"
#include "model/edits.h"
#include "result/repair.h"
#include "stats/moments.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Errors are passed on within blocks of about this many weights. The cost grows with it, and the gain hardly does.
constexpr int64_t block_width = 128;
constexpr size_t most_rounding_samples = 16;
constexpr size_t wanted_patches = 1536;
// Statistics are of no use for other samples unless they rest on at least this much.
constexpr size_t least_rounding_samples = 2;
constexpr double least_patches = 8;
// Where the mean makes this many times the rest of the error, the bias alone is changed.
constexpr double dominant_mean_factor = 20;
// A weight this near to a code, in steps, keeps it. So the largest of a channel does, and a converter that is given
// the rounded weights finds the same scale.
constexpr float on_a_code = 1e-3F;

// The offsets, within one channel of a convolution's input, of the values under its kernel at one place; -1 in the
// padding. `place` runs from 0 to 1 over all places.
std::vector<int64_t> kernel_offsets(const Node& node, const Shape& weights, const Shape& input, double place) {
  const size_t axes = input.size() - 2;
  const auto strides = node.get("strides", std::vector<int64_t>(axes, 1));
  const auto dilations = node.get("dilations", std::vector<int64_t>(axes, 1));
  auto pads = node.get("pads", std::vector<int64_t>(2 * axes, 0));
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = input[axis + 2];
    const int64_t reach = (weights[axis + 2] - 1) * dilations.at(axis);
    if (node.get<std::string>("auto_pad", "").starts_with("SAME")) pads.at(axis) = pads.at(axis + axes) = reach / 2;
    const int64_t places =
        std::max<int64_t>((size + pads.at(axis) + pads.at(axis + axes) - reach - 1) / strides.at(axis) + 1, 1);
    double whole = 0;
    place = std::modf(place * static_cast<double>(places), &whole);
    const int64_t first = static_cast<int64_t>(whole) * strides[axis] - pads[axis];
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t at = first; at <= first + reach; at += dilations[axis])
        offsets.push_back(outer < 0 || at < 0 || at >= size ? -1 : outer * size + at);
    }
  }
  return offsets;
}

// One product, and what its weights multiply.
class LayerRounder {
 public:
  LayerRounder(size_t site, const WeightSite& weight, const WeightRows& rows)
      : site(site), weight_(weight), rows_(rows), block_channels_(std::max<int64_t>(block_width / rows.taps, 1)) {
    for (int64_t group = 0; group < rows.groups; ++group) {
      for (int64_t first = 0; first < rows.channels; first += block_channels_)
        blocks_.push_back({group, first, InputMoments(std::min(block_channels_, rows.channels - first) * rows.taps)});
    }
  }

  void see(const Tensor& input, size_t most_patches) {
    const bool convolves = is(weight_.reader, trait::convolves);
    const auto [batch, channels, area] = split_at(input.shape(), convolves ? 1 : -1);
    const size_t count = std::min<size_t>(most_patches, batch * area);
    std::vector<int64_t> offsets;
    for (size_t patch = 0; patch < count; ++patch) {
      // Even steps would keep to a few columns of a picture.
      double item = 0;
      const double jitter = std::fmod(static_cast<double>(++patches_) * std::numbers::phi, 1);
      const double place = std::modf(
          (static_cast<double>(patch) + jitter) / static_cast<double>(count) * static_cast<double>(batch), &item);
      for (const int64_t at : convolves ? kernel_offsets(weight_.reader, weight_.expected.shape(), input.shape(), place)
                                        : std::vector<int64_t>{0})
        offsets.push_back(at < 0 ? -1 : static_cast<int64_t>(item) * channels * area + at);
    }
    std::vector<float> patches;
    for (Block& block : blocks_) {
      patches.resize(count * block.moments.size());
      float* out = patches.data();
      const float* first = input.values<float>().data() + (block.group * rows_.channels + block.first) * area;
      const float* end = first + static_cast<int64_t>(block.moments.size()) / rows_.taps * area;
      for (const int64_t* patch = offsets.data(); patch < offsets.data() + offsets.size(); patch += rows_.taps) {
        for (const float* channel = first; channel < end; channel += area) {
          for (int64_t tap = 0; tap < rows_.taps; ++tap) *out++ = patch[tap] < 0 ? 0 : channel[patch[tap]];
        }
      }
      block.moments.add(patches);
    }
  }

  // `plain` is the weights' nearest rounding.
  std::optional<Edit> round(Edit edit, const EditedWeights& plain) const {
    if (blocks_.front().moments.count() < least_patches) return std::nullopt;
    const Tensor exact = rows_.rows_of(weight_.expected);
    Tensor rounded = rows_.rows_of(plain.weights);
    Errors errors = errors_of(exact, rounded);
    if (!std::isfinite(errors.varying)) return std::nullopt;
    edit.kind = change_kind::bias_correction;
    if (!weight_.takes_bias || errors.of_means() <= dominant_mean_factor * errors.varying) {
      rounded = compensated(exact, rounded, rows_.rows_of(other_neighbours(plain)));
      errors = errors_of(exact, rounded);
      edit.kind = change_kind::rounding;
    }
    std::tie(edit.values, edit.encoding, edit.bias) = std::tuple(rows_.weights_of(rounded), plain.encoding, plain.bias);
    if (!weight_.takes_bias) return edit;
    std::vector<double> bias = plain.bias ? to_doubles(*plain.bias) : std::vector<double>(rows_.outputs);
    std::ranges::transform(bias, errors.means, bias.begin(), std::minus());
    edit.bias = convert(Tensor::from({rows_.outputs}, bias), DType::f32);
    return edit;
  }

  size_t site;

 private:
  struct Block {
    int64_t group = 0;
    int64_t first = 0;  // Of the group's channels.
    InputMoments moments;
  };
  // What the weights' errors add to the results.
  struct Errors {
    std::vector<double> means;  // Of each channel.
    double varying = 0;

    double of_means() const { return std::inner_product(means.begin(), means.end(), means.begin(), 0.0); }
  };

  // Calls `visit` with each row that a block lies in, and the place of the block's first weight there.
  template <typename Visitor>
  void for_each_row(const Block& block, const Visitor& visit) const {
    const int64_t count = rows_.outputs / rows_.groups;
    for (int64_t row = block.group * count; row < (block.group + 1) * count; ++row)
      visit(row, row * rows_.width() + block.first * rows_.taps);
  }

  Errors errors_of(const Tensor& exact, const Tensor& rounded) const {
    Errors errors{std::vector<double>(rows_.outputs)};
    const float* before = exact.values<float>().data();
    const float* after = rounded.values<float>().data();
    for (const Block& block : blocks_) {
      std::vector<std::pair<double, double>> inputs;
      for (size_t i = 0; i < block.moments.size(); ++i)
        inputs.emplace_back(block.moments.mean(i), block.moments.product(i, i, true));
      for_each_row(block, [&](int64_t row, int64_t at) {
        for (const auto& [mean, variance] : inputs) {
          const double error = after[at] - before[at];
          errors.means[row] += error * mean;
          errors.varying += error * error * variance;
          ++at;
        }
      });
    }
    return errors;
  }

  // For each weight, the code on its other side.
  Tensor other_neighbours(const EditedWeights& plain) const {
    Encoding steps = plain.encoding.value();
    steps.zero_point = {-1};
    Tensor beyond = dequantize(Tensor::zeros(DType::f32, plain.weights.shape()), steps);
    const float* exact = weight_.expected.values<float>().data();
    const float* nearest = plain.weights.values<float>().data();
    for (float& step : beyond.mutable_values<float>()) {
      const float error = *exact++ - *nearest;
      step = *nearest++ + (std::abs(error) < on_a_code * step ? 0 : std::copysign(step, error));
    }
    return round_trip(beyond, *plain.encoding);
  }

  Tensor compensated(const Tensor& exact, const Tensor& nearest, const Tensor& other) const {
    Tensor result = exact.clone();
    for (const Block& block : blocks_) {
      const std::vector<float> shares = block.moments.compensation(weight_.takes_bias);
      const size_t size = block.moments.size();
      for_each_row(block, [&](int64_t, int64_t at) {
        round_with_compensation(result.mutable_values<float>().subspan(at, size),
                                nearest.values<float>().subspan(at, size), other.values<float>().subspan(at, size),
                                shares);
      });
    }
    return result;
  }

  const WeightSite& weight_;
  WeightRows rows_;
  int64_t block_channels_;
  std::vector<Block> blocks_;
  size_t patches_ = 0;
};

bool is_narrow_product(const RepairScope& scope, size_t index) {
  const Site& site = scope.model.sites[index];
  return site.weight && site.weight->input.slot == 1 && is(site.weight->reader, trait::plain_product) &&
         is_integer(site.encoding.dtype) && site.precision() <= Precision::int8 && !scope.raised.contains(index);
}

}  // namespace

std::optional<Restructuring> scale_by_channel(const RepairScope& scope) {
  const EditableModel& model = scope.model;
  Edits edits;
  std::vector<size_t> sites;
  for (size_t index = 0; index < model.sites.size() && scope.rules.per_channel; ++index) {
    const Site& site = model.sites[index];
    if (!is_narrow_product(scope, index) || !has_plain_codes(site) || !site.encoding.is_per_tensor()) continue;
    const Shape& shape = site.weight.value().expected.shape();
    const std::optional<int64_t> axis = scale_axis(site.weight->reader, 1, shape);
    if (!axis || shape.at(*axis) == 1) continue;
    Edit& edit = edits[sites.emplace_back(index)] = rounded_anew(model, index, change_kind::per_channel);
    edit.rule.granularity = Granularity::per_channel;
  }
  if (sites.empty()) return std::nullopt;
  return Restructuring{
      settled(model, edits), change_kind::per_channel, sites,
      fmt::format("The weights of {} rounded anew, with a scale for each channel.", count_of(sites.size(), "layer"))};
}

std::optional<Restructuring> compensate_rounding(const RepairScope& scope) {
  const EditableModel& model = scope.model;
  Graph graph = unrounded_graph(model);
  const NodeIndex nodes(graph);
  std::deque<LayerRounder> layers;
  std::vector<std::string> taps;
  for (size_t index = 0; index < model.sites.size(); ++index) {
    if (!is_narrow_product(scope, index)) continue;
    const WeightSite& weight = model.sites[index].weight.value();
    const std::optional<WeightRows> rows = WeightRows::of(weight.reader, weight.expected.shape());
    // A transposed convolution's results each meet only some of the taps.
    const bool spreads = is(weight.reader, trait::spreads);
    if (!rows || spreads || nodes.find(weight.input.node) == nullptr) continue;
    layers.emplace_back(index, weight, *rows);
    taps.push_back(nodes[weight.input.node].input(0));
  }
  const size_t count = scope.samples.indices.size();
  if (layers.empty() || count < least_rounding_samples) return std::nullopt;
  const size_t patches =
      wanted_patches / (scope.samples.state.empty() ? std::min(count, most_rounding_samples) : count) + 1;
  const auto see = [&](size_t, const TensorMap& values) {
    parallel_for(layers.size(), [&](size_t i) { layers[i].see(values.at(taps[i]), patches); });
  };
  scope.run_unrounded(taps, see, most_rounding_samples);

  std::vector<std::optional<Edit>> found(layers.size());
  parallel_for(layers.size(), [&](size_t i) {
    const Edit plain = rounded_anew(model, layers[i].site, change_kind::weights);
    found[i] = layers[i].round(plain, edited_weights(model, {{layers[i].site, plain}}, layers[i].site));
  });
  Edits edits;
  Restructuring result{.kind = change_kind::bias_correction};
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!found[i]) continue;
    edits[result.sites.emplace_back(layers[i].site)] = found[i].value();
    if (found[i].value().kind == change_kind::rounding) result.kind = change_kind::rounding;
  }
  if (edits.empty()) return std::nullopt;
  result.model = settled(model, edits);
  result.description =
      result.kind == change_kind::rounding
          ? fmt::format("The weights of {} rounded up or down so that their errors cancel on inputs like these.",
                        count_of(edits.size(), "layer"))
          : fmt::format("The bias of {} shifted to cancel the mean error of the rounded weights.",
                        count_of(edits.size(), "layer"));
  return result;
}

}  // namespace layerscope
