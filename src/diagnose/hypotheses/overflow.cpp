#include "diagnose/hypotheses/overflow.h"

#include "base/text.h"
#include "diagnose/measure/replay.h"
#include "diagnose/words/words.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

constexpr double largest_float16 = 65504;
constexpr double smallest_normal_float16 = 0x1p-14;

std::string float16_advice(const Node* node) {
  if (node == nullptr) return "Scale this input down, or keep it in float32.";
  return squares(*node)
             ? "Keep this operator and the reduction after it in float32. If they spell out a normalisation, export "
               "it as one operator (LayerNormalization, opset 17), or scale its input down."
             : fmt::format("Keep this {} in float32, or scale its input down.", node->op);
}

bool is_finite(const Tensor& tensor) {
  return std::ranges::all_of(to_doubles(tensor), [](double value) { return std::isfinite(value); });
}

// Looks a few nodes back for a constant that is 0 in float16, and whose loss alone gives NaN or Inf at `index`.
std::optional<Finding> find_vanished_constant(const Subject& subject, const Site& site, const Observation& seen,
                                              size_t index) {
  const Regions& regions = subject.regions();
  std::vector<const Node*> nodes{site.node};
  for (size_t next = 0; next < nodes.size() && next < threshold::most_explained; ++next) {
    for (const std::string& input : nodes[next]->inputs) {
      const Node* maker = regions.topology().producer(input);
      if (maker != nullptr && std::ranges::count(nodes, maker) == 0) nodes.push_back(maker);
      const Tensor* constant = regions.graph().find_constant(input);
      const float value = constant != nullptr && constant->size() == 1 && constant->dtype() == DType::f32
                              ? constant->values<float>()[0]
                              : 0;
      // Many devices also flush float16's subnormal numbers.
      if (value == 0 || std::abs(value) >= smallest_normal_float16) continue;
      std::vector<const Node*> in_order = nodes;
      std::ranges::sort(in_order);
      Graph model = regions.model_of(in_order, {site.name});
      model.constants[input] = Tensor::zeros(DType::f32, constant->shape());
      if (std::isfinite(to_doubles(Session(model).run(seen.reference).at(site.name)).at(index))) continue;
      Finding finding = subject.finding_at(site, cause::overflow);
      finding.pattern = pattern::float16;
      finding.weight = input;
      finding.proof = Proof{.edit = fmt::format("set '{}' to 0", input)};
      finding.evidence = fmt::format(
          " The constant '{}' of the {} before it, {}, is too small for float16 and becomes 0. With only that change, "
          "the float model fails in the same place.",
          input, nodes[next]->op, number(value));
      finding.advice = "Raise that epsilon to 1e-4 or more, or keep these operators in float32.";
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> find_non_finite(const Subject& subject, const Site& site, const Observation& seen,
                                       const Triple& triple) {
  const auto reference = triple.reference.values<float>();
  const auto replay = triple.replay.values<float>();
  const auto target = triple.target.values<float>();
  // Where the float operators fail too, on finite inputs, an earlier error has led outside their domain.
  const std::optional<TensorMap> feeds = feeds_of(subject, subject.regions().span(site.name), seen);
  const bool inputs_are_finite =
      feeds && std::ranges::all_of(*feeds, [](const auto& feed) { return is_finite(feed.second); });
  size_t count = 0;
  size_t first = 0;
  for (size_t i = 0; i < target.size(); ++i) {
    if (is_judged(site, reference[i], inputs_are_finite ? 0 : replay[i]) && !std::isfinite(target[i]) && count++ == 0)
      first = i;
  }
  if (count == 0) return std::nullopt;
  const bool inherited = !std::isfinite(replay[first]);
  const bool too_large = !inherited && std::abs(replay[first]) > largest_float16;
  Finding finding = subject.finding_at(site, cause::overflow);
  finding.pattern = too_large ? pattern::float16 : pattern::non_finite;
  finding.sample = static_cast<int64_t>(triple.sample);
  finding.evidence = fmt::format(
      "NaN or Inf begins here, in {} of {} values of sample {}. The first is {} at index {}, where {} is due{}.", count,
      target.size(), triple.sample, std::isnan(target[first]) ? "NaN" : "Inf", first,
      number(inherited ? reference[first] : replay[first]), too_large ? "; float16 ends at 65504" : "");
  finding.advice = too_large
                       ? float16_advice(site.node)
                       : "Look for a sum that overflows, or a small divisor or epsilon that becomes 0, inside this "
                         "layer. Run it in float32 to confirm.";
  std::optional<Finding> vanished;
  if (!too_large && site.node != nullptr)
    failure_of([&] { vanished = find_vanished_constant(subject, site, seen, first); });
  if (vanished) {
    vanished->sample = finding.sample;
    vanished->evidence.insert(0, finding.evidence);
    return vanished;
  }
  if (inherited) {
    finding.evidence +=
        " The float operators give the same on the target's inputs, so rounding has taken one of those outside their "
        "domain.";
    finding.advice =
        "Look for a divisor, or the input of a root or logarithm, that is rounded to 0 or below. Keep it in float32, "
        "or add a larger epsilon.";
  }
  return finding;
}

std::optional<Finding> find_bias_overflow(const Workup& workup) {
  for (const WeightCheck& bias : workup.weights) {
    const std::optional<Encoding>& encoding = bias.pair->encoding;
    if (!bias.is_bias || !encoding || !encoding->is_affine()) continue;
    const auto values = bias.pair->expected.values<float>();
    const auto scale_of = [](const Encoding& of, size_t c) { return of.scale[c < of.scale.size() ? c : 0]; };
    const auto excess = [&](size_t c) {
      return std::abs(values[c]) / scale_of(*encoding, c) / value_range(encoding->dtype).second;
    };
    size_t worst = 0;
    size_t count = 0;
    for (size_t c = 0; c < values.size(); ++c) {
      count += excess(c) > threshold::just_over ? 1 : 0;
      if (excess(c) > excess(worst)) worst = c;
    }
    if (count == 0 || bit_width(encoding->dtype) < 16) continue;

    Finding finding = workup.specimen.finding(cause::overflow, pattern::bias);
    finding.weight = bias.name();
    finding.channel = static_cast<int64_t>(worst);
    finding.evidence = fmt::format(
        "The bias of channel {} is {}, which at a scale of {} needs {} times the range of {}; the target holds {}.{}",
        worst, number(values[worst]), number(scale_of(*encoding, worst)), number(excess(worst)),
        to_string(encoding->dtype), number(to_doubles(bias.pair->actual())[worst]),
        count > 1 ? fmt::format(" {} channels overflow in all.", count) : "");
    finding.advice = fmt::format("Raise that channel's weight scale at least {} times.", number(excess(worst)));
    for (const WeightCheck& weight : workup.weights) {
      const std::optional<Encoding>& scales = weight.pair->encoding;
      if (weight.is_bias || weight.pair->node != bias.pair->node || !scales || !scales->is_affine()) continue;
      // Rounded up in its last printed digit, so that the printed figure is safe too.
      const double least = scale_of(*scales, worst) * excess(worst);
      const double digit = std::pow(10, std::floor(std::log10(least)) - 2);
      finding.advice = fmt::format("Raise the weight scale of channel {} from {} to at least {}.", worst,
                                   number(scale_of(*scales, worst)), number(std::ceil(least / digit) * digit));
    }
    return finding;
  }
  return std::nullopt;
}

std::optional<Finding> find_wraparound(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const Rounding& rounding = workup.rounding;
  if (rounding.step == 0) return std::nullopt;
  const double period = rounding.levels() * rounding.step;
  const double slack = period * threshold::wrap_slack;
  double wrapped = 0;
  double total = 0;
  size_t count = 0;
  std::optional<Finding> finding;
  for (size_t sample = 0; sample < workup.weighted.size(); ++sample) {
    const auto expected = workup.weighted[sample].values<float>();
    const auto found = specimen.target[sample].values<float>();
    for (size_t i = 0; i < found.size(); ++i) {
      const double error = static_cast<double>(found[i]) - expected[i];
      const double turns = std::nearbyint(error / period);
      if (std::abs(error) > slack) total += square(error);
      // A value that stopped at the near end of the range was clipped, however far it lies beyond.
      const bool clipped = std::abs(found[i] - rounding.held.clamp(expected[i])) <= rounding.step / 2;
      if (turns == 0 || std::abs(error - turns * period) > slack || clipped) continue;
      wrapped += square(error);
      if (count++ > 0) continue;
      finding = specimen.finding(cause::overflow, pattern::wraparound);
      finding->sample = static_cast<int64_t>(specimen.triples[sample].sample);
      finding->evidence = fmt::format(
          "In sample {}, index {} is {} where {} is due: its code wrapped around instead of "
          "saturating.",
          *finding->sample, i, number(found[i]), number(expected[i]));
    }
  }
  if (!finding || wrapped < threshold::most * total) return std::nullopt;
  if (count > 1) finding->evidence += fmt::format(" So did {} more values of the samples examined.", count - 1);
  finding->advice =
      "Widen this tensor's range so that no value reaches its end. The kernel should saturate: `--reproduce " +
      shell_quote(specimen.site.name) + "` writes a small test case for its vendor.";
  return finding;
}

std::optional<Finding> find_float16_overflow(const Workup& workup) {
  const Specimen& specimen = workup.specimen;
  const std::optional<Encoding>& declared = workup.rounding.declared;
  const bool all_zero = energy(specimen.target) == 0;  // What dividing by Inf leaves, in any type.
  if (!workup.has_excess || (!all_zero && (!declared || declared->dtype != DType::f16))) return std::nullopt;
  for (const Node* node : specimen.span.nodes) {
    for (const Observation* seen : specimen.observations) {
      const auto value = seen->reference.find(node->outputs[0]);
      if (value == seen->reference.end() || value->second.dtype() != DType::f32) continue;
      // Large negative values are usually masks, which may as well be -Inf.
      const float largest = extent({value->second}).high;
      if (largest <= largest_float16 || !std::isfinite(largest)) continue;
      Finding finding = specimen.finding(cause::overflow, pattern::float16);
      finding.tensor = node->outputs[0];
      finding.node = node->name;
      finding.evidence =
          fmt::format("The float model reaches {} here, and float16 ends at 65504. The target's '{}' is {}.",
                      number(largest), specimen.site.name, all_zero ? "all zeros" : "float16 and wrong");
      finding.advice = float16_advice(node);
      return finding;
    }
  }
  return std::nullopt;
}

std::optional<Finding> foresee_float16_overflow(const Subject& subject) {
  for (const Site& site : subject.sites()) {
    const std::optional<ValueRange>& range = site.figures->reference_range;
    if (!range || range->max <= largest_float16 || site.node == nullptr) continue;
    if (!is_float(subject.regions().dtype(site.name))) continue;
    Finding finding = subject.finding_at(site, cause::overflow);
    finding.pattern = pattern::float16;
    finding.evidence = fmt::format(
        "The float model reaches {} here, and float16 ends at 65504: a device that runs this layer in float16 will "
        "overflow.",
        number(range->max));
    finding.advice = float16_advice(site.node);
    return finding;
  }
  return std::nullopt;
}

}  // namespace layerscope::diagnosis
