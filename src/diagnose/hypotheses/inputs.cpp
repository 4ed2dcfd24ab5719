#include "diagnose/hypotheses/inputs.h"

#include "base/text.h"
#include "diagnose/hypotheses/proof.h"
#include "diagnose/hypotheses/slips.h"
#include "diagnose/measure/ranges.h"
#include "diagnose/words/words.h"
#include "stats/least_squares.h"

namespace layerscope::diagnosis {
namespace {

struct Slip {
  Finding finding;
  double residual = 0;  // The energy that it leaves unexplained.
  bool is_rough = false;
};

// The region as a function of what is done to one of the model's inputs.
class Experiment {
 public:
  // `input_range` is where the target would saturate the changed input.
  Experiment(const Workup& workup, std::string input, Interval input_range)
      : workup_(&workup),
        specimen_(&workup.specimen),
        input_(std::move(input)),
        input_range_(input_range),
        sample_(specimen_->worst_sample(specimen_->replay)),
        found_{specimen_->target[sample_]},
        range_(extent(specimen_->target)) {
    if (specimen_->site.node != nullptr) session_.emplace(workup.model);
  }

  const std::string& input() const { return input_; }
  const Tensor& original() const { return original(sample_); }
  const Series& found() const { return found_; }

  // On the sample with the largest error.
  Series run(const Transform& transform, bool saturate = true) const {
    return {run(transform(original()), sample_, saturate)};
  }

  // Scaled to all the samples, by the share of the error that it leaves in that one.
  double screen(const Transform& transform) const {
    const double before = distance(clamped({specimen_->replay[sample_]}, range_), found_);
    return before > 0 ? distance(run(transform), found_) / before *
                            distance(clamped(specimen_->replay, range_), specimen_->target)
                      : Interval().high;
  }

  // Judged on all the samples. `seen` gives what the target saw in one.
  Slip slip(const Candidate& candidate, const std::function<Tensor(size_t)>& seen = {}) const {
    Series results;
    for (size_t i = 0; i < specimen_->target.size(); ++i)
      results.push_back(run(seen ? seen(i) : candidate.apply(original(i)), i, true));
    const double residual = distance(results, specimen_->target);
    Finding finding{
        .cause = cause::input, .tensor = input_, .stage = specimen_->subject.info().name, .pattern = candidate.pattern};
    finding.proof = Prover(*workup_).proof("feed this input " + candidate.words, residual);
    finding.evidence = fmt::format("The target saw this input {}. That explains {} of the error {}.", candidate.words,
                                   share_text(1 - residual / distance(specimen_->replay, specimen_->target)),
                                   session_ ? fmt::format("at '{}'", specimen_->site.name) : "in its dump");
    finding.advice = !candidate.advice.empty()
                         ? candidate.advice
                         : "Feed the target what the reference gets: check your preprocessing, and any that the "
                           "converter built into the model. More bits will not help.";
    return {finding, residual, candidate.resamples};
  }

 private:
  const Tensor& original(size_t sample) const {
    return session_ ? specimen_->feeds[sample].at(input_) : specimen_->triples[sample].replay;
  }

  Tensor run(Tensor value, size_t sample, bool saturate) const {
    if (session_) {
      TensorMap feeds = specimen_->feeds[sample];
      feeds[input_] = clamped({value}, input_range_)[0];
      value = session_->run(feeds).at(specimen_->site.name);
    }
    return clamped({specimen_->judged(value, sample)}, saturate ? range_ : Interval())[0];
  }

  const Workup* workup_;
  const Specimen* specimen_;
  std::string input_;
  Interval input_range_;
  size_t sample_;
  Series found_;
  Interval range_;
  std::optional<Session> session_;
};

// Two for each input that the region reads: a quantized target clamps an input to the range that it was calibrated for.
std::vector<Experiment> experiments_on(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  std::vector<Experiment> experiments;
  if (specimen.site.node == nullptr) experiments.emplace_back(workup, specimen.site.name, Interval());
  for (const auto& [name, value] : specimen.feeds[0]) {
    if (specimen.subject.regions().graph().find_input(name) == nullptr || value.dtype() != DType::f32) continue;
    Series values;
    for (const TensorMap& feeds : specimen.feeds) values.push_back(feeds.at(name));
    const Interval seen = extent(values);
    experiments.emplace_back(workup, name, Interval());
    experiments.emplace_back(workup, name, Interval{std::min(seen.low, 0.0F), seen.high});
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

// Recurrent state that stays at its start, or another input of the same shape.
std::vector<Slip> find_wrong_buffers(const Workup& workup, const Experiment& experiment) {
  const Specimen& specimen = workup.specimen;
  const auto& state = specimen.subject.evidence().state;
  const Transform zeros = [](const Tensor& tensor) { return Tensor::zeros(DType::f32, tensor.shape()); };
  std::vector<Slip> slips;
  if (std::ranges::count(state, experiment.input(), &StateLink::input) > 0) {
    slips.push_back(experiment.slip({"as zeros in every frame: the recurrent state is never fed back", zeros,
                                     "Copy the state output to this input after each frame. No layer is to blame."}));
    slips.back().finding.pattern = pattern::state;
  } else if (const Interval seen = extent(specimen.target); seen.low < seen.high && specimen.site.node != nullptr) {
    // A broken layer may give zeros too, but not its bias.
    slips.push_back(experiment.slip({"as all zeros, as if it had never been copied", zeros}));
  }
  for (const auto& [name, value] : specimen.observations[0]->fed) {
    if (name == experiment.input() || value.dtype() != DType::f32 || value.shape() != experiment.original().shape())
      continue;
    failure_of([&] {
      slips.push_back(experiment.slip({.words = fmt::format("swapped with '{}'", name),
                                       .advice = "Bind the inputs by name and not by position. No layer is to blame."},
                                      [&](size_t sample) { return specimen.observations[sample]->fed.at(name); }));
      slips.back().finding.pattern = pattern::swapped;
    });
  }
  return slips;
}

// Tries the common slips, such as BGR for RGB.
std::optional<Slip> find_common_slip(const Workup& workup, bool only_buffers) {
  std::optional<Slip> best;
  const auto beats = [&](double residual) {
    return std::isfinite(residual) && (!best || residual < threshold::simpler_wins * best->residual);
  };
  for (const Experiment& experiment : experiments_on(workup)) {
    for (const Slip& slip : find_wrong_buffers(workup, experiment)) best = beats(slip.residual) ? slip : best;
    if (only_buffers) continue;
    const std::vector<Candidate> moves = rearrangements(experiment.original().shape());
    std::vector<Candidate> all = normalisations(experiment.original().shape());
    // Two slips at once are tried only where a run is cheap.
    for (size_t i = 0, count = workup.specimen.span.nodes.size() < threshold::most_explained ? all.size() : 0;
         i < count; ++i) {
      for (const Candidate& move : moves) {
        all.push_back(
            {move.words + ", and " + all[i].words,
             [first = all[i].apply, then = move.apply](const Tensor& tensor) { return then(first(tensor)); }});
      }
    }
    all.insert(all.begin(), moves.begin(), moves.end());
    std::ranges::move(picture_slips(experiment.original()), std::back_inserter(all));
    for (const Candidate& candidate : all) {
      if (!beats(experiment.screen(candidate.apply))) continue;
      if (Slip slip = experiment.slip(candidate); beats(slip.residual)) best = std::move(slip);
    }
  }
  return best;
}

// Fits a gain and an offset for each colour channel.
std::optional<Slip> find_other_normalisation(const Workup& workup) {
  std::optional<Slip> best;
  for (const Experiment& experiment : experiments_on(workup)) {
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
    const Slip slip = experiment.slip(
        {fmt::format("normalised differently or twice: times {}, plus {}", join(gains, ", "), join(offsets, ", ")),
         normalise(lines)});
    if (std::isfinite(slip.residual) && (!best || slip.residual < best->residual)) best = slip;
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
  finding.advice = fmt::format("Or scale the inputs to {}, as they were for calibration.", calibrated);
  return finding;
}

std::optional<Finding> find_input_slip(const Workup& workup, const std::optional<Match>& match) {
  const Specimen& specimen = workup.specimen;
  const bool is_input = specimen.site.node == nullptr;
  const std::optional<Finding> otherwise =
      is_input ? std::optional(explain_other_input(specimen, workup.split.own)) : std::nullopt;
  // A graph is fed by layerscope itself, so only other targets can have seen something else.
  if (!is_input && specimen.subject.shows_graph()) return std::nullopt;
  const bool is_constant = match && match->pattern == std::string_view(pattern::constant);
  const double allowed = workup.allowed_residual();
  const double rival = match && !is_input ? match->residual : allowed;
  const double floor = workup.split.rest / threshold::fit_floor;
  const std::optional<Slip> common = find_common_slip(workup, is_constant);
  const bool fits =
      common && (common->is_rough ? threshold::one_bit * common->residual <= workup.split.rest &&
                                        (!match || is_input || common->residual <= threshold::clearly * rival)
                                  : common->residual <= std::min(allowed, threshold::clearly * rival + floor));
  if (is_constant) return fits ? common->finding : otherwise;
  if (fits && common->residual <= threshold::one_bit * (workup.split.rounding + workup.trial.error) + floor)
    return common->finding;
  // A fit with this much freedom has to do far better than any simple account.
  double to_beat = fits ? common->residual / threshold::explains : allowed;
  if (!fits && match && !is_input)
    to_beat = rival / threshold::explains - threshold::explains * threshold::float_noise * workup.split.rest;
  const std::optional<Slip> fitted = find_other_normalisation(workup);
  if (fitted && fitted->residual < to_beat) return fitted->finding;
  return fits ? common->finding : otherwise;
}

}  // namespace layerscope::diagnosis
