#include "fix/proposals.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "result/repair.h"

namespace layerscope {
namespace {

// An encoding that the rest of the file implies came from the whole calibration set, and needs no other change. It is
// preferred unless a range fitted to the search samples has this many times less noise.
constexpr double implied_encoding_lead = 8;
// Likewise for a range that clips nothing, which is the safer one for unseen samples.
constexpr double whole_range_lead = 2;
// A further change of the weights must remove at least this share of their noise.
constexpr double least_weight_gain = 0.15;
// Sixteen bits can spare one for values beyond those seen.
constexpr double sixteen_bit_headroom = 2;

double total(const Noise& noise) { return std::accumulate(noise.begin(), noise.end(), 0.0); }

bool is_signed(DType dtype) { return value_range(dtype).first < 0; }

ValueRange within(ValueRange range, const std::optional<ValueRange>& bounds) {
  if (!bounds) return range;
  return {std::clamp(range.min, bounds->min, bounds->max), std::clamp(range.max, bounds->min, bounds->max)};
}

// An encoding of `range` in the model's style, signed if the site's is.
Encoding encode_like(const Site& site, Scales scales, ValueRange range, Precision precision) {
  range = within(range, site.activation.value().bounds);
  const bool centred = is_signed(site.encoding.dtype) || site.encoding.zero_point_at(0) != 0;
  if (scales != Scales::asymmetric && centred) range.min = std::min(range.min, -range.max);
  Encoding encoding = activation_encoding(range, precision, scales);
  if (is_signed(encoding.dtype) == is_signed(site.encoding.dtype)) return encoding;
  const bool wide = precision == Precision::int16;
  const DType dtype =
      is_signed(site.encoding.dtype) ? (wide ? DType::i16 : DType::i8) : (wide ? DType::u16 : DType::u8);
  encoding.zero_point[0] += static_cast<int64_t>(value_range(dtype).first - value_range(encoding.dtype).first);
  encoding.dtype = dtype;
  return encoding;
}

// The fewer the samples, the further others will reach beyond them.
ValueRange with_headroom(ValueRange range, const Encoding& current, size_t samples) {
  const double factor = 1 + 1 / static_cast<double>(samples + 1);
  const auto [lowest, highest] = current.range();
  return {range.min >= lowest ? std::max(range.min * factor, lowest) : range.min * factor,
          range.max <= highest ? std::min(range.max * factor, highest) : range.max * factor};
}

bool can_be_repaired(const Site& site) {
  return site.encoding.is_affine() && site.encoding.block_size == 0 && bit_width(site.encoding.dtype) >= 8;
}

class Proposer {
 public:
  Proposer(const EditableModel& model, const Sensitivity& sensitivity, const ProposalRules& rules)
      : model_(model), sensitivity_(sensitivity), rules_(rules) {}

  Proposal best_encoding(size_t index, const Distribution& seen) const {
    const Site& site = model_.sites[index];
    const ActivationSite& activation = site.activation.value();
    const Precision precision = precision_of(site.encoding);
    std::vector<ValueRange> ranges = {seen.range(),
                                      seen.choose_range({CalibrationMethod::Kind::mse}, precision, model_.scales)};
    for (const Finding& finding : rules_.findings) {
      if (finding.suggested_range && concerns(finding, site)) ranges.push_back(*finding.suggested_range);
    }
    std::vector<Encoding> tried;
    std::optional<Proposal> best;
    double least = 0;
    const auto consider = [&](const char* kind, const Encoding& encoding, double lead) {
      if (std::ranges::count(tried, encoding) > 0) return;
      tried.push_back(encoding);
      Proposal proposal = measured(index, {.kind = kind, .precision = precision, .encoding = encoding});
      if (best && total(proposal.noise) / lead >= least) return;
      least = total(proposal.noise) / lead;
      best = std::move(proposal);
    };
    if (activation.read_back) {
      consider(change_kind::scale, site.encoding, implied_encoding_lead);
      if (activation.read_back->is_per_tensor()) consider(change_kind::scale, *activation.read_back, 1);
    }
    for (const Encoding& implied : activation.implied_encodings) {
      if (implied.dtype == site.encoding.dtype) consider(change_kind::range, implied, implied_encoding_lead);
    }
    for (const ValueRange& range : ranges) {
      const double lead = &range == &ranges.front() ? whole_range_lead : 1;
      const ValueRange widened = with_headroom(range, site.encoding, sensitivity_.sample_count());
      consider(change_kind::range, encode_like(site, model_.scales, widened, precision), lead);
    }
    return best.value();
  }

  Proposal best_rounding(size_t index) const {
    WeightRule rule = rule_like(model_.sites[index], model_.scales);
    Proposal best = measured(index, {.kind = change_kind::weights, .precision = rule.precision, .rule = rule});
    if (rule.granularity == Granularity::per_channel || !rules_.per_channel) return best;
    rule.granularity = Granularity::per_channel;
    keep_if_better(best, {.kind = change_kind::per_channel, .precision = rule.precision, .rule = rule});
    return best;
  }

  void correct_bias(Proposal& best, const std::vector<double>& shift) const {
    const WeightSite& weight = model_.sites[best.site].weight.value();
    Edit edit = best.edit;
    edit.bias_shift = shift;
    const EditedWeights edited = edited_weights(model_, {{best.site, best.edit}}, best.site);
    if (nearly_equal(round_trip(edited.weights, edited.encoding.value()), weight.actual)) {
      edit.kind = change_kind::bias_correction;
    }
    keep_if_better(best, edit);
  }

 private:
  // True if next to no weight was rounded another way.
  static bool nearly_equal(const Tensor& left, const Tensor& right) {
    OutputSums part;
    part.add(left.reshaped({static_cast<int64_t>(left.size()), 1}),
             right.reshaped({static_cast<int64_t>(right.size()), 1}));
    return part.noise() < 1e-6;
  }

  Proposal measured(size_t site, const Edit& edit) const {
    return {site, edit, sensitivity_.noise_of(site, {{site, edit}})};
  }

  void keep_if_better(Proposal& best, const Edit& edit) const {
    Proposal other = measured(best.site, edit);
    if (total(other.noise) < (1 - least_weight_gain) * total(best.noise)) best = std::move(other);
  }

  const EditableModel& model_;
  const Sensitivity& sensitivity_;
  const ProposalRules& rules_;
};

}  // namespace

bool concerns(const Finding& finding, const Site& site) {
  const auto is_named = [&](const Rounding& rounding) { return rounding.tensor && rounding.tensor == finding.tensor; };
  return site.layer == finding.tensor || site.tensor == finding.weight ||
         (site.activation && std::ranges::any_of(site.activation->roundings, is_named));
}

WeightRule rule_like(const Site& site, Scales model_scales) {
  WeightRule rule{.precision = precision_of(site.encoding)};
  rule.granularity = site.encoding.is_per_tensor() ? Granularity::per_tensor : Granularity::per_channel;
  if (model_scales == Scales::power_of_two) rule.scales = Scales::power_of_two;
  if (!is_signed(site.encoding.dtype)) rule.scales = Scales::asymmetric;
  return rule;
}

std::vector<Proposal> propose_free_repairs(const EditableModel& model, const Sensitivity& sensitivity,
                                           const std::vector<size_t>& sites, const ProposalRules& rules) {
  const std::map<size_t, Distribution> seen = sensitivity.distributions(sites, true);
  std::vector<Proposal> proposals;
  for (const size_t site : sites) {
    if (can_be_repaired(model.sites[site]) && (model.sites[site].weight || seen.contains(site)))
      proposals.push_back({site});
  }
  const Proposer proposer(model, sensitivity, rules);
  parallel_for(proposals.size(), [&](size_t i) {
    const size_t site = proposals[i].site;
    proposals[i] = seen.contains(site) ? proposer.best_encoding(site, seen.at(site)) : proposer.best_rounding(site);
  });
  Edits edits;
  for (const Proposal& proposal : proposals) edits[proposal.site] = proposal.edit;
  const std::map<size_t, std::vector<double>> shifts = sensitivity.bias_corrections(edits);
  parallel_for(proposals.size(), [&](size_t i) {
    if (shifts.contains(proposals[i].site)) proposer.correct_bias(proposals[i], shifts.at(proposals[i].site));
  });
  return proposals;
}

Edit raised(const EditableModel& model, const Edits& edits, size_t index, Precision precision, ValueRange seen) {
  if (precision == Precision::float32) return float_edit();
  const Site& site = model.sites[index];
  const auto earlier = edits.find(index);
  Edit edit{.kind = change_kind::sixteen_bits, .precision = precision};
  if (site.weight) {
    edit.rule = earlier != edits.end() ? earlier->second.rule : rule_like(site, model.scales);
    edit.rule.precision = precision;
    return edit;
  }
  const auto [lowest, highest] = (earlier != edits.end() ? earlier->second.encoding.value() : site.encoding).range();
  const ValueRange range = {std::min(lowest, seen.min * sixteen_bit_headroom),
                            std::max(highest, seen.max * sixteen_bit_headroom)};
  edit.encoding = encode_like(site, model.scales, range, precision);
  return edit;
}

}  // namespace layerscope
