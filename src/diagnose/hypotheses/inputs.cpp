#include "diagnose/hypotheses/inputs.h"

#include <array>
#include <numeric>

#include "base/text.h"
#include "diagnose/measure/ranges.h"
#include "diagnose/words/words.h"
#include "stats/least_squares.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

using Transform = std::function<Tensor(const Tensor&)>;
using Line = std::pair<double, double>;  // Gain and offset.

struct Slip {
  Finding finding;
  double residual = 0;  // The energy that it leaves unexplained.
};

struct Candidate {
  std::string words;  // Completes "the input ...".
  Transform apply;
};

// The axis of an image's 1 to 4 colour channels.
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

// One line for all values, or one for each colour.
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

// The region on its first sample, as a function of what is done to one of the model's inputs.
class Experiment {
 public:
  // `input_range` is where the target would saturate the changed input.
  Experiment(const Specimen& specimen, std::string input, Interval input_range)
      : specimen_(&specimen),
        input_(std::move(input)),
        input_range_(input_range),
        found_{specimen.target[0]},
        range_(extent(specimen.target)) {
    if (specimen.site.node != nullptr) session_.emplace(specimen.model);
  }

  const Tensor& original() const { return session_ ? specimen_->feeds[0].at(input_) : specimen_->triples[0].replay; }
  const Series& found() const { return found_; }

  Series run(const Transform& transform, bool saturate = true) const {
    Tensor value = transform(original());
    if (session_) {
      TensorMap feeds = specimen_->feeds[0];
      feeds[input_] = clamped({value}, input_range_)[0];
      value = session_->run(feeds).at(specimen_->site.name);
    }
    return clamped({specimen_->judged(value, 0)}, saturate ? range_ : Interval());
  }

  // Scaled to all the samples, by the share of their error that it leaves in the first.
  double residual(const Transform& transform) const {
    const double before = distance(clamped({specimen_->replay[0]}, range_), found_);
    const double after = distance(run(transform), found_);
    return before > 0 ? after / before * distance(clamped(specimen_->replay, range_), specimen_->target)
                      : Interval().high;
  }

  Slip slip(const std::string& words, double residual) const {
    Finding finding{.cause = cause::input,
                    .tensor = input_,
                    .stage = specimen_->subject.info().name,
                    .pattern = pattern::preprocessing};
    const double share = 1 - residual / distance(specimen_->replay, specimen_->target);
    finding.evidence =
        fmt::format("The target saw this input {}. That explains {} of the error {}.", words, percent(share),
                    session_ ? fmt::format("at '{}'", specimen_->site.name) : "in its dump");
    finding.advice =
        "Feed the target what the reference gets: check your preprocessing, and any that the converter "
        "built into the model. More bits will not help.";
    return {finding, residual};
  }

 private:
  const Specimen* specimen_;
  std::string input_;
  Interval input_range_;
  Series found_;
  Interval range_;
  std::optional<Session> session_;
};

// Two for each input that the region reads: a quantized target clamps an input to the range that it was calibrated for.
std::vector<Experiment> experiments_on(const Specimen& specimen) {
  std::vector<Experiment> experiments;
  if (specimen.site.node == nullptr) experiments.emplace_back(specimen, specimen.site.name, Interval());
  for (const auto& [name, value] : specimen.feeds[0]) {
    if (specimen.subject.regions().graph().find_input(name) == nullptr || value.dtype() != DType::f32) continue;
    Series values;
    for (const TensorMap& feeds : specimen.feeds) values.push_back(feeds.at(name));
    const Interval seen = extent(values);
    experiments.emplace_back(specimen, name, Interval());
    experiments.emplace_back(specimen, name, Interval{std::min(seen.low, 0.0F), seen.high});
  }
  return experiments;
}

// One Gauss-Newton step, with derivatives by finite differences. Saturated values of the target are left out.
void improve(const Experiment& experiment, std::vector<Line>& lines) {
  const Interval range = extent({experiment.original()});
  const double size = std::max({-range.low, range.high, 1e-6F});
  const Interval seen = extent(experiment.found());
  const Tensor base = experiment.run(normalise(lines), false)[0];
  const auto parameter = [](std::vector<Line>& of, size_t k) -> double& {
    return k % 2 == 0 ? of[k / 2].first : of[k / 2].second;
  };
  std::vector<double> nudges;
  Series nudged;
  for (size_t k = 0; k < 2 * lines.size(); ++k) {
    std::vector<Line> other = lines;
    nudges.push_back(0.01 * std::max(std::abs(lines[k / 2].first), 0.1) * (k % 2 == 0 ? 1 : size));
    parameter(other, k) += nudges[k];
    nudged.push_back(experiment.run(normalise(other), false)[0]);
  }
  std::vector<std::vector<double>> slopes(nudged.size());
  std::vector<double> wanted;
  for (size_t i = 0; i < base.size(); i += (base.size() / 16384) | 1) {
    const float found = experiment.found()[0].values<float>()[i];
    if (found <= seen.low || found >= seen.high) continue;
    for (size_t k = 0; k < nudged.size(); ++k)
      slopes[k].push_back(nudged[k].values<float>()[i] - base.values<float>()[i]);
    wanted.push_back(found - base.values<float>()[i]);
  }
  const std::vector<double> steps = least_squares(slopes, wanted);
  for (size_t k = 0; k < steps.size(); ++k) parameter(lines, k) += steps[k] * nudges[k];
}

// Tries the common slips, such as BGR for RGB.
std::optional<Slip> find_common_slip(const Specimen& specimen) {
  std::optional<Slip> best;
  for (const Experiment& experiment : experiments_on(specimen)) {
    const std::vector<Candidate> moves = rearrangements(experiment.original().shape());
    std::vector<Candidate> all = normalisations(experiment.original().shape());
    // Two slips at once are tried only where a run is cheap.
    for (size_t i = 0, count = specimen.span.nodes.size() < 8 ? all.size() : 0; i < count; ++i) {
      for (const Candidate& move : moves) {
        all.push_back(
            {move.words + ", and " + all[i].words,
             [first = all[i].apply, then = move.apply](const Tensor& tensor) { return then(first(tensor)); }});
      }
    }
    all.insert(all.begin(), moves.begin(), moves.end());
    for (const Candidate& candidate : all) {
      const double residual = experiment.residual(candidate.apply);
      if (std::isfinite(residual) && (!best || residual < threshold::simpler_wins * best->residual))
        best = experiment.slip(candidate.words, residual);
    }
  }
  return best;
}

// Fits a gain and an offset for each colour channel.
std::optional<Slip> find_other_normalisation(const Specimen& specimen) {
  std::optional<Slip> best;
  for (const Experiment& experiment : experiments_on(specimen)) {
    const std::optional<int64_t> axis = colour_axis(experiment.original().shape());
    std::vector<Line> lines(axis ? experiment.original().shape()[*axis] : 1, {1, 0});
    if (experiment.found()[0].size() < threshold::values_for_a_fit * lines.size()) continue;
    // A linear layer takes one step; an activation after it takes a few.
    for (int step = 0; step < 4; ++step) improve(experiment, lines);
    std::vector<std::string> gains;
    std::vector<std::string> offsets;
    for (const auto& [gain, offset] : lines) {
      gains.push_back(number(gain));
      offsets.push_back(number(std::round(offset * 1e4) / 1e4));
    }
    const double residual = experiment.residual(normalise(lines));
    if (!std::isfinite(residual) || (best && best->residual <= residual)) continue;
    best = experiment.slip(
        fmt::format("normalised differently or twice: times {}, plus {}", join(gains, ", "), join(offsets, ", ")),
        residual);
  }
  return best;
}

Finding explain_other_input(const Specimen& specimen, double own) {
  Finding finding = specimen.finding(cause::input, pattern::preprocessing);
  const Interval given = extent(specimen.replay);
  const Interval seen = extent(specimen.target);
  finding.evidence = fmt::format(
      "The target saw other values than the reference ({}; {} against {}), and no change of layout, colour order or "
      "normalisation explains them.",
      decibels(own / std::max(energy(specimen.replay), 1e-30)), range_text(seen.low, seen.high),
      range_text(given.low, given.high));
  finding.advice = "Check that both sides got the same samples in the same order, resized and decoded in the same way.";
  return finding;
}

}  // namespace

std::optional<Finding> find_wrong_calibration(const Specimen& specimen, const Rounding& rounding) {
  const Regions& regions = specimen.subject.regions();
  // The first rounding may come after a node that only moves the input's values.
  std::string input = specimen.site.name;
  while (const Node* node = regions.topology().producer(input)) {
    if (!is(node, trait::rearranges)) return std::nullopt;
    input = node->input(0);
  }
  const ValueRange real = reference_range(specimen);
  if (rounding.step == 0 || regions.graph().find_input(input) == nullptr) return std::nullopt;
  const double width = rounding.step * (rounding.levels() - 1);
  const double used = std::nearbyint(real.max / rounding.step) - std::nearbyint(real.min / rounding.step) + 1;
  const double overlap = std::min<double>(real.max, rounding.held.high) - std::max<double>(real.min, rounding.held.low);

  const bool small = std::max(real.max, 0.0) - std::min(real.min, 0.0) < width * threshold::input_small;
  const bool large = overlap < threshold::input_clipped * (real.max - real.min) - rounding.step;
  if (!small && !large) return std::nullopt;

  Finding finding{
      .cause = cause::input, .tensor = input, .stage = specimen.subject.info().name, .pattern = pattern::calibration};
  finding.suggested_range = ValueRange{std::min(real.min, 0.0), std::max(real.max, 0.0)};
  const double low = rounding.held.low;
  const std::string calibrated =
      fmt::format("{}..{}", number(low), number(small && !rounding.declared ? low + width : rounding.held.high));
  finding.evidence = fmt::format(
      "The inputs lie in {} and {}; the model seems calibrated for {}.", range_text(real.min, real.max),
      small ? fmt::format("use {:.0f} of {:.0f} levels", used, rounding.levels()) : "are clipped", calibrated);
  finding.advice = fmt::format(
      "Scale the inputs to {} as they were for calibration, or calibrate again on inputs like these.", calibrated);
  return finding;
}

std::optional<Finding> find_input_slip(const Workup& workup, const std::optional<Match>& match) {
  const Specimen& specimen = workup.specimen;
  const bool is_input = specimen.site.node == nullptr;
  const std::optional<Finding> otherwise =
      is_input ? std::optional(explain_other_input(specimen, workup.split.own)) : std::nullopt;
  // A graph is fed by layerscope itself, so only other targets can have seen something else.
  if (!is_input && specimen.subject.shows_graph()) return std::nullopt;
  if (match && match->pattern == std::string_view(pattern::constant)) return otherwise;
  const double allowed = workup.allowed_residual();
  const double rival = match && !is_input ? match->residual : allowed;
  const double floor = workup.split.rest / threshold::fit_floor;
  const std::optional<Slip> common = find_common_slip(specimen);
  const bool fits = common && common->residual <= std::min(allowed, threshold::clearly * rival + floor);
  if (fits && common->residual <= threshold::one_bit * (workup.split.rounding + workup.trial.error) + floor)
    return common->finding;
  // A fit with this much freedom has to do far better than any simple account.
  double to_beat = fits ? common->residual / threshold::explains : allowed;
  if (!fits && match && !is_input)
    to_beat = rival / threshold::explains - threshold::explains * threshold::float_noise * workup.split.rest;
  const std::optional<Slip> fitted = find_other_normalisation(specimen);
  if (fitted && fitted->residual < to_beat) return fitted->finding;
  return fits ? common->finding : otherwise;
}

}  // namespace layerscope::diagnosis
