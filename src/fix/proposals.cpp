#include "fix/proposals.h"

#include <algorithm>

#include "base/parallel.h"
#include "fix/goal.h"
#include "result/repair.h"

namespace layerscope {
namespace {

// An encoding that the rest of the file implies came from the whole calibration set, and needs no other change. It is
// preferred unless a range fitted to the search samples has this many times less noise.
constexpr double implied_encoding_lead = 8;
// Likewise for a range that clips nothing, which is the safer one for unseen samples.
constexpr double whole_range_lead = 2;
// A change is not worth a run unless it leaves at most this share of the error.
constexpr double most_error_left = 0.75;
// Weights with this many times the error of honest rounding are wrong, not just coarse.
constexpr double wrong_weights_factor = 100;
// Sixteen bits can spare one for values beyond those seen.
constexpr double sixteen_bit_headroom = 2;
// And another where the starting model's own range says that such values occur.
constexpr double calibrated_headroom = 4;
// That range was rounded to 8 bits, which may have cut off its extremes.
constexpr double calibrated_margin = 1.125;

bool is_signed(DType dtype) { return value_range(dtype).first < 0; }

ValueRange within(ValueRange range, const std::optional<Bounds>& bounds) {
  if (!bounds) return range;
  return {std::clamp(range.min, bounds->low, bounds->high), std::clamp(range.max, bounds->low, bounds->high)};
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
  const bool has_plain_scales = site.weight ? site.encoding.block_size == 0 : site.encoding.is_per_tensor();
  return site.encoding.is_affine() && has_plain_scales && bit_width(site.encoding.dtype) >= 8;
}

class Proposer {
 public:
  Proposer(const EditableModel& model, const Sensitivity& sensitivity, const ProposalRules& rules)
      : model_(model), sensitivity_(sensitivity), rules_(rules) {}

  std::optional<Proposal> best_encoding(size_t index, const Distribution& seen) const {
    const double error_now = sensitivity_.own_error(index, {});
    std::optional<Edit> best;
    double least = 0;
    for (const auto& [edit, lead] : encodings_to_try(model_.sites[index], seen)) {
      const double error = sensitivity_.own_error(index, {{index, edit}});
      if (error > most_error_left * error_now || (best && error / lead >= least)) continue;
      std::tie(best, least) = std::pair(edit, error / lead);
    }
    return best ? std::optional(measured(index, *best)) : std::nullopt;
  }

  void try_range(size_t index, ValueRange range, std::optional<Proposal>& best) const {
    const Site& site = model_.sites[index];
    const Precision precision = precision_of(site.encoding);
    const Encoding encoding =
        encode_like(site, model_.scales, with_headroom(range, site.encoding, sensitivity_.sample_count()), precision);
    Proposal proposal = measured(index, {.kind = change_kind::range, .precision = precision, .encoding = encoding});
    if (!best || excess(proposal.noise) * implied_encoding_lead < excess(best->noise)) best = std::move(proposal);
  }

  // The weights rounded as well as their form allows. Its kind is a bias correction if they are that already.
  Edit best_rounding(size_t index) const {
    WeightRule rule = rule_like(model_.sites[index], model_.scales);
    Edit best{.kind = change_kind::weights, .precision = rule.precision, .rule = rule};
    const double error = sensitivity_.own_error(index, {{index, best}});
    if (error > most_error_left * sensitivity_.own_error(index, {})) best.kind = change_kind::bias_correction;
    if (rule.granularity == Granularity::per_channel || !rules_.per_channel) return best;
    rule.granularity = Granularity::per_channel;
    const Edit finer{.kind = change_kind::per_channel, .precision = rule.precision, .rule = rule};
    // Wrong weights get the smallest change that makes them right.
    const bool is_enough = error < sensitivity_.own_error(index, {}) / wrong_weights_factor;
    return !is_enough && sensitivity_.own_error(index, {{index, finer}}) < most_error_left * error ? finer : best;
  }

  std::optional<Proposal> with_bias_shift(size_t index, Edit edit, const std::vector<double>& shift) const {
    std::optional<Proposal> plain;
    if (edit.kind != change_kind::bias_correction) plain = measured(index, edit);
    if (shift.empty()) return plain;
    edit.bias_shift = shift;
    const Proposal shifted = measured(index, edit);
    return !plain || excess(shifted.noise) < most_error_left * excess(plain->noise) ? shifted : plain;
  }

 private:
  // Each with the factor by which it is preferred.
  std::vector<std::pair<Edit, double>> encodings_to_try(const Site& site, const Distribution& seen) const {
    const ActivationSite& activation = site.activation.value();
    const Precision precision = precision_of(site.encoding);
    std::vector<std::pair<Edit, double>> edits;
    const auto add = [&](const char* kind, const Encoding& encoding, double lead) {
      edits.emplace_back(Edit{.kind = kind, .precision = precision, .encoding = encoding}, lead);
    };
    const auto add_range = [&](ValueRange range, double lead) {
      const ValueRange widened = with_headroom(range, site.encoding, sensitivity_.sample_count());
      add(change_kind::range, encode_like(site, model_.scales, widened, precision), lead);
    };
    if (activation.read_back) add(change_kind::scale, site.encoding, implied_encoding_lead);
    for (const Encoding& implied : activation.implied_encodings) {
      if (implied.dtype == site.encoding.dtype) add(change_kind::range, implied, implied_encoding_lead);
    }
    add_range(seen.range(), whole_range_lead);
    add_range(seen.choose_range({CalibrationMethod::Kind::mse}, precision, model_.scales), 1);
    return edits;
  }

  Proposal measured(size_t site, const Edit& edit) const {
    return {site, edit, sensitivity_.noise_of(site, {{site, edit}})};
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
  const std::map<size_t, Distribution> seen = sensitivity.distributions(sites);
  const Proposer proposer(model, sensitivity, rules);
  Edits roundings;
  for (const size_t site : sites) {
    if (model.sites[site].weight && can_be_repaired(model.sites[site])) roundings[site] = proposer.best_rounding(site);
  }
  const std::map<size_t, std::vector<double>> shifts = sensitivity.bias_corrections(roundings);
  std::vector<std::optional<Proposal>> found(sites.size());
  parallel_for(sites.size(), [&](size_t i) {
    const size_t site = sites[i];
    if (roundings.contains(site)) {
      found[i] = proposer.with_bias_shift(site, roundings.at(site),
                                          shifts.contains(site) ? shifts.at(site) : std::vector<double>{});
    } else if (seen.contains(site) && can_be_repaired(model.sites[site])) {
      found[i] = proposer.best_encoding(site, seen.at(site));
      // A finding's range may clip on purpose, as with a mask. Only the outputs can show what that gains.
      for (const Finding& finding : rules.findings) {
        if (finding.suggested_range && concerns(finding, model.sites[site]))
          proposer.try_range(site, *finding.suggested_range, found[i]);
      }
    }
  });
  std::vector<Proposal> proposals;
  for (const std::optional<Proposal>& proposal : found) {
    if (proposal) proposals.push_back(*proposal);
  }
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
  const auto [first_lowest, first_highest] = site.encoding.range();
  const double reach = calibrated_headroom * std::max(-seen.min, seen.max);
  const ValueRange range = {
      std::min({lowest, seen.min * sixteen_bit_headroom, std::max(first_lowest * calibrated_margin, -reach)}),
      std::max({highest, seen.max * sixteen_bit_headroom, std::min(first_highest * calibrated_margin, reach)})};
  edit.encoding = encode_like(site, model.scales, range, precision);
  return edit;
}

}  // namespace layerscope
