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

// The fewer the samples, the further others will reach beyond them.
ValueRange with_headroom(ValueRange range, const Encoding& current, size_t samples) {
  const double factor = headroom_for(samples);
  const auto [lowest, highest] = current.range();
  return {range.min >= lowest ? std::max(range.min * factor, lowest) : range.min * factor,
          range.max <= highest ? std::min(range.max * factor, highest) : range.max * factor};
}

class Proposer {
 public:
  Proposer(const Sensitivity& sensitivity, const RepairRules& rules)
      : model_(sensitivity.model()), sensitivity_(sensitivity), rules_(rules) {}

  std::optional<Proposal> best_encoding(size_t index, const Distribution& seen) const {
    const double error_now = sensitivity_.own_error(index, {}).error;
    std::optional<Edit> best;
    double least = 0;
    for (const auto& [edit, lead] : encodings_to_try(index, seen)) {
      const double error = sensitivity_.own_error(index, {{index, edit}}).error;
      if (error > most_error_left * error_now || (best && error / lead >= least)) continue;
      std::tie(best, least) = std::pair(edit, error / lead);
    }
    return best ? std::optional(measured(index, *best)) : std::nullopt;
  }

  void try_range(size_t index, ValueRange range, std::optional<Proposal>& best) const {
    Proposal proposal = measured(index, with_range(index, range));
    if (!best || excess(proposal.noise) * implied_encoding_lead < excess(best->noise)) best = std::move(proposal);
  }

  // The weights rounded as well as their form allows, unless they are that already.
  std::optional<Proposal> best_rounding(size_t index) const {
    const Site& site = model_.sites[index];
    const Edit plain = rounded_anew(model_, index, change_kind::weights);
    const double error_now = sensitivity_.own_error(index, {}).error;
    const double error = sensitivity_.own_error(index, {{index, plain}}).error;
    // Wrong weights get the smallest change that makes them right.
    if (has_plain_codes(site) && site.encoding.is_per_tensor() && rules_.per_channel &&
        error >= error_now / wrong_weights_factor) {
      Edit finer = rounded_anew(model_, index, change_kind::per_channel);
      finer.rule.granularity = Granularity::per_channel;
      if (sensitivity_.own_error(index, {{index, finer}}).error < most_error_left * error)
        return measured(index, finer);
    }
    return error <= most_error_left * error_now ? std::optional(measured(index, plain)) : std::nullopt;
  }

 private:
  Edit with_range(size_t index, ValueRange range) const {
    const Site& site = model_.sites[index];
    return range_edit(model_, index, with_headroom(range, site.encoding, sensitivity_.sample_count()), site.precision(),
                      change_kind::range);
  }

  // Each with the factor by which it is preferred.
  std::vector<std::pair<Edit, double>> encodings_to_try(size_t index, const Distribution& seen) const {
    const Site& site = model_.sites[index];
    const ActivationSite& activation = site.activation.value();
    std::vector<std::pair<Edit, double>> edits;
    const auto add_implied = [&](const char* kind, const Encoding& encoding) {
      edits.emplace_back(Edit{.kind = kind, .precision = site.precision(), .encoding = encoding},
                         implied_encoding_lead);
    };
    if (activation.read_back) add_implied(change_kind::scale, site.encoding);
    for (const Encoding& implied : activation.implied_encodings) {
      if (implied.dtype == site.encoding.dtype) add_implied(change_kind::range, implied);
    }
    edits.emplace_back(with_range(index, seen.range()), whole_range_lead);
    if (is_integer(site.encoding.dtype))
      edits.emplace_back(
          with_range(index, seen.choose_range({CalibrationMethod::Kind::mse}, site.precision(), model_.scales)), 1);
    return edits;
  }

  Proposal measured(size_t site, const Edit& edit) const {
    return {site, edit, sensitivity_.noise_of(site, {{site, edit}})};
  }

  const EditableModel& model_;
  const Sensitivity& sensitivity_;
  const RepairRules& rules_;
};

bool can_be_repaired(const Site& site) {
  if (!site.encoding.is_affine() || (site.made && site.made->kind == change_kind::rounding)) return false;
  return site.weight ? has_plain_codes(site) || site.weight->is_laid_out
                     : site.encoding.is_per_tensor() && site.precision() != Precision::int4;
}

bool takes_sixteen_bits(const std::string& op, const DeviceProfile& device) {
  return !device.operators.contains(op) || device.operators.at(op).max_bits.value_or(16) >= 16;
}

// `ops` has each node's operator.
bool may_have_sixteen_bits(const Site& site, const std::unordered_map<std::string, std::string>& ops,
                           const DeviceProfile& device) {
  // Toolchains with such codes have no 16-bit integers.
  if (!is_integer(site.encoding.dtype) || !device.allows(Precision::int16)) return false;
  if (site.weight)
    return !site.weight->is_packed && (site.products.empty() || device.quantization.max_weight_bits.value_or(16) >= 16);
  const ActivationSite& activation = site.activation.value();
  const auto fits = [&](const std::string& node) {
    return !ops.contains(node) || takes_sixteen_bits(ops.at(node), device);
  };
  // Elsewhere such a node would go to the CPU, which costs only time. This converter ignores the request.
  return !activation.decodes_to_half &&
         (!device.quantization.own_ranges ||
          (fits(activation.maker) && std::ranges::all_of(activation.readers, fits, &NodeInput::node)));
}

}  // namespace

bool concerns(const Finding& finding, const Site& site) {
  const auto is_named = [&](const Rounding& rounding) { return rounding.tensor && rounding.tensor == finding.tensor; };
  return site.layer == finding.tensor || site.tensor == finding.weight ||
         (site.activation && std::ranges::any_of(site.activation->roundings, is_named));
}

std::vector<Proposal> propose_free_repairs(const Sensitivity& sensitivity, const std::vector<size_t>& sites,
                                           const RepairRules& rules) {
  if (rules.converter_finds_ranges()) return {};
  const std::map<size_t, Distribution> seen = sensitivity.distributions(sites);
  const Proposer proposer(sensitivity, rules);
  std::vector<std::optional<Proposal>> found(sites.size());
  parallel_for(sites.size(), [&](size_t i) {
    const Site& site = sensitivity.model().sites[sites[i]];
    if (!can_be_repaired(site)) return;
    if (site.weight) found[i] = proposer.best_rounding(sites[i]);
    if (seen.contains(sites[i])) {
      found[i] = proposer.best_encoding(sites[i], seen.at(sites[i]));
      // A finding's range may clip on purpose. Only the outputs can show what that gains.
      for (const Finding& finding : rules.findings) {
        if (finding.suggested_range && concerns(finding, site))
          proposer.try_range(sites[i], *finding.suggested_range, found[i]);
      }
    }
    if (std::optional<Proposal>& proposal = found[i]) proposal->noise_now = sensitivity.noise_of(sites[i], {});
  });
  std::vector<Proposal> proposals;
  for (const std::optional<Proposal>& proposal : found) {
    if (proposal) proposals.push_back(*proposal);
  }
  return proposals;
}

std::vector<std::vector<Precision>> wider_precisions(const EditableModel& model, const RepairRules& rules) {
  std::unordered_map<std::string, std::string> ops;
  for (const Node& node : model.folded.nodes) ops[node.name] = node.op;
  std::vector<std::vector<Precision>> wider(model.sites.size());
  for (size_t index = 0; index < wider.size(); ++index) {
    const Site& site = model.sites[index];
    if (site.weight) wider[index].push_back(Precision::int8);
    if (may_have_sixteen_bits(site, ops, rules.device)) wider[index].push_back(Precision::int16);
    // Such a converter can only send whole nodes to the CPU, which still rounds at their ends.
    if (!rules.converter_finds_ranges()) wider[index].push_back(Precision::float32);
    std::erase_if(wider[index],
                  [&](Precision precision) { return precision <= site.precision() || precision > rules.widest; });
  }
  return wider;
}

Edit raised(const EditableModel& model, size_t index, Precision precision, ValueRange seen, const RepairRules& rules) {
  if (precision == Precision::float32) return float_edit();
  const Site& site = model.sites[index];
  const char* kind = precision == Precision::int8 ? change_kind::eight_bits : change_kind::sixteen_bits;
  if (site.weight) {
    Edit edit = rounded_anew(model, index, kind);
    edit.precision = edit.rule.precision = precision;
    edit.encoding.reset();
    if (!site.weight->is_packed) return edit;
    // The same blocks and ranges, in finer steps.
    Encoding& encoding = edit.encoding.emplace(site.encoding);
    const int64_t factor = 1 << (8 - bit_width(encoding.dtype));
    encoding.dtype = DType::u8;
    for (double& scale : encoding.scale) scale /= static_cast<double>(factor);
    for (int64_t& zero_point : encoding.zero_point) zero_point *= factor;
    return edit;
  }
  const auto [lowest, highest] = site.encoding.range();
  if (rules.converter_finds_ranges()) return range_edit(model, index, {lowest, highest}, precision, kind);
  const double reach = calibrated_headroom * std::max(-seen.min, seen.max);
  const ValueRange range = {
      std::min({lowest, seen.min * sixteen_bit_headroom, std::max(lowest * calibrated_margin, -reach)}),
      std::max({highest, seen.max * sixteen_bit_headroom, std::min(highest * calibrated_margin, reach)})};
  return range_edit(model, index, range, precision, kind);
}

}  // namespace layerscope
