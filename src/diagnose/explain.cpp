#include "diagnose/explain.h"

#include "diagnose/honest.h"
#include "diagnose/inputs.h"
#include "diagnose/mismatch.h"
#include "diagnose/overflow.h"
#include "diagnose/words.h"

namespace layerscope::diagnosis {
namespace {

// Unseen rounding is judged against a trial at 8 bits. Each bit less gives 4 times the error energy.
constexpr double like_seven_bits = 4;
constexpr double like_six_bits = 16;
constexpr double like_four_bits = 256;
// Approximate kernels and float16 sums stay above 50 dB.
constexpr double approximation_share = 1e-5;

// Works out the cause step by step, from what is certain to what is only likely.
class Explainer {
 public:
  explicit Explainer(const Specimen& specimen)
      : specimen_(specimen), rounding_(rounding_of(specimen)), model_(specimen.model), weighted_(specimen.replay) {}

  Finding explain() {
    weights_ = check_weights(specimen_);
    if (auto finding = find_bias_overflow(specimen_, weights_)) return *finding;
    predict();
    if (auto finding = find_wrong_encoding(specimen_, rounding_, weighted_)) return *finding;
    if (auto finding = find_wraparound(specimen_, rounding_, weighted_)) return *finding;
    if (has_excess()) {
      if (auto finding = find_float16_overflow(specimen_, rounding_)) return *finding;
      if (unseen_.any()) trial_ = try_eight_bits(specimen_, model_, unseen_, rounding_);
      if (auto finding = explain_excess()) return *finding;
    }
    return explain_honest();
  }

 private:
  // Replays with the target's weights, known or guessed, and splits the error.
  void predict() {
    const bool differ = std::ranges::any_of(weights_, [](const WeightCheck& weight) { return weight.error_share > 0; });
    if (differ && failure_of([&] { weighted_ = specimen_.run(model_ = with_honest_weights(specimen_, weights_)); })) {
      model_ = specimen_.model;
      weights_.clear();
    }
    unseen_ = unseen_rounding(specimen_, rounding_, weights_);
    split_ = split_error(specimen_, rounding_, weighted_);
    const double unexplained = distance(clamped(weighted_, rounding_.held), specimen_.target) - split_.rounding;
    if (!unseen_.weights || !weights_.empty() || unexplained < split_.own / 4) return;
    guess_ = guess_weights(specimen_, rounding_, split_);
    if (!guess_) return;
    weighted_ = guess_->weighted;
    split_ = split_error(specimen_, rounding_, weighted_);
  }

  // Bias correction and the like move values about as far as rounding the weights does, so that much proves nothing.
  bool has_excess() const {
    const double blamed = split_.rest + split_.weights + split_.rounding + (rounding_.declared ? split_.clipping : 0);
    return split_.excess >
           std::max({blamed / 4, split_.own / 50, 2 * split_.weights, approximation_share * energy(specimen_.replay)});
  }

  std::optional<Finding> explain_excess() const {
    // A device's kernel may be a code or two off, whatever the trial says.
    const double slop = unseen_.any() ? split_.rounding / 2 : 0;
    const double noise = trial_.error + slop;
    if (split_.excess <= 2 * noise) return std::nullopt;
    const bool beyond_doubt = split_.excess > like_six_bits * noise;
    const double allowed = std::min(split_.rest / 10 + 4 * split_.rounding, split_.rest / 3);
    const std::optional<Match> match = find_match(specimen_, weighted_, allowed, beyond_doubt);
    if (auto finding = blame_input(match, allowed)) return finding;
    if (specimen_.site.node == nullptr) return explain_other_input(specimen_, split_.own);

    // A scale that was only fitted is never quite right, so only a gross difference counts.
    if (has_fitted_scale() && !is_unrelated()) return std::nullopt;

    const auto wrong = std::ranges::find(weights_, false, &WeightCheck::faithful);
    const bool has_body =
        std::ranges::any_of(specimen_.span.nodes, [](const Node* node) { return nested_node_count(*node) > 0; });
    const bool quantized = rounding_.step > 0 && weights_.empty() && unseen_.weights;
    const bool certain =
        beyond_doubt && !has_body && (!quantized || split_.excess > like_four_bits * noise || is_unrelated());
    if (!match && !certain && wrong == weights_.end()) return std::nullopt;

    Finding finding =
        explain_mismatch(specimen_, rounding_, match, split_.own, split_.rounding + split_.weights + trial_.error);
    if (wrong != weights_.end()) {
      finding.evidence = describe_wrong_weight(*wrong) + " " + finding.evidence;
      finding.advice = "Convert this layer again from the reference's weights; more bits will not help.";
      finding.pattern = pattern::wrong_weight;
      finding.weight = wrong->name();
    }
    return finding;
  }

  bool has_fitted_scale() const {
    const auto fitted = [&](const std::string& tensor) {
      const Site* site = specimen_.subject.find(tensor);
      return site != nullptr && std::ranges::count(site->pair->flags, Flag::not_dequantized) > 0;
    };
    return fitted(specimen_.site.name) || std::ranges::any_of(specimen_.span.inputs, fitted);
  }

  // No rounding that keeps a model usable leaves a layer with more error than a quarter of its variance.
  bool is_unrelated() const {
    LineFit fit;
    for_each_pair(weighted_, specimen_.target, [&](double x, double y) { fit.add(x, y); });
    return square(fit.correlation()) < 0.75;
  }

  // A graph is fed by layerscope itself, so only other targets can have seen something else.
  std::optional<Finding> blame_input(const std::optional<Match>& match, double allowed) const {
    const bool is_input = specimen_.site.node == nullptr;
    if (!is_input && specimen_.subject.info().graph) return std::nullopt;
    if (match && match->pattern == std::string_view(pattern::constant)) return std::nullopt;
    const double rival = match && !is_input ? match->residual : allowed;
    const double floor = 1e-9 * split_.rest;
    const std::optional<Slip> common = find_common_slip(specimen_);
    const bool fits = common && common->residual <= std::min(allowed, 2 * rival + split_.rest / 1000);
    if (fits && common->residual <= 4 * (split_.rounding + trial_.error) + split_.rest / 1000) return common->finding;
    // A fit with this much freedom has to do far better than any simple account.
    const std::optional<Slip> fitted = find_other_normalisation(specimen_);
    const double to_beat = fits ? common->residual / 10 : (match && !is_input ? rival / 10 - floor : allowed);
    if (fitted && fitted->residual < to_beat) return fitted->finding;
    return fits ? std::optional(common->finding) : std::nullopt;
  }

  Finding explain_honest() const {
    // Codes that went the other way are rounding too.
    const double rounding =
        split_.rounding +
        std::max(0.0, std::min(split_.rest - split_.excess,
                               split_.own - split_.weights - split_.clipping - split_.rounding - split_.excess));
    const double largest = std::max({rounding, split_.weights, split_.clipping});
    if (split_.excess > largest) return explain_unseen();
    if (split_.weights == largest && largest > 0) return explain_weights(specimen_, split_, weights_, guess_);
    if (auto finding = find_wrong_calibration(specimen_, rounding_)) return *finding;
    return split_.clipping == largest && largest > 0 ? explain_clipping(specimen_, rounding_)
                                                     : explain_resolution(specimen_, rounding_, split_);
  }

  Finding explain_unseen() const {
    const double signal = std::max(energy(specimen_.replay), split_.own);
    const bool plausible = split_.excess <= like_seven_bits * trial_.error;
    const bool inner = plausible && !unseen_.weights && !trial_.worst_tensor.empty();
    Finding finding = specimen_.finding(inner ? cause::resolution : cause::unknown);
    finding.evidence = fmt::format("On the target's own inputs to {}, it is at {}.", ops_text(specimen_.span),
                                   decibels(split_.own / signal));
    if (trial_.error > 0) {
      finding.evidence += fmt::format(" 8 bits for the values that the target does not show would leave about {}.",
                                      decibels(trial_.error / signal));
    }
    if (inner) {
      finding.advice = fmt::format("Keep this layer in float, or give '{}' 16 bits.", trial_.worst_tensor);
    } else {
      finding.evidence += plausible ? " So this may be honest rounding, but its place cannot be told."
                                    : " No gain, offset, channel order or shift explains the difference.";
      finding.advice =
          "Run this layer in 16 bits or float: if the error goes, it was quantization. Dumps of more tensors, or the "
          "quantized model as an earlier stage, would settle it too.";
    }
    return finding;
  }

  const Specimen& specimen_;
  const Rounding rounding_;
  Graph model_;      // The region with the target's weights, where they are known.
  Series weighted_;  // Its result.
  std::vector<WeightCheck> weights_;
  std::optional<WeightGuess> guess_;
  Unseen unseen_;
  Trial trial_;
  ErrorSplit split_;
};

}  // namespace

Finding explain(const Specimen& specimen) {
  Finding finding;
  if (const auto failure = failure_of([&] { finding = Explainer(specimen).explain(); })) {
    finding = specimen.finding(cause::unknown);
    finding.evidence =
        fmt::format("On the target's own inputs it is at {}. Looking for the cause failed: {}",
                    decibels(distance(specimen.replay, specimen.target) / energy(specimen.replay)), *failure);
    finding.advice = "Run this layer in float to see whether the error goes.";
  }
  return finding;
}

}  // namespace layerscope::diagnosis
