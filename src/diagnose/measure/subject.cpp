#include "diagnose/measure/subject.h"

#include <algorithm>

#include <cmath>
#include "base/error.h"
#include "base/parallel.h"
#include "model/channels.h"
#include "model/edits.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"
#include "stats/mask.h"

namespace layerscope::diagnosis {
namespace {

// Of a target that does not run concurrently, this many samples' tensors are held at once.
constexpr size_t samples_at_once = 4;

NameSet usable_pairs(const Case& evidence, const StageCase& stage) {
  const Regions uncut(*evidence.reference, *evidence.values, {});
  NameSet usable;
  for (const Pair& pair : stage.alignment->pairs) {
    const auto figures = stage.against_reference.find(pair.reference);
    if (figures == stage.against_reference.end() || uncut.dtype(pair.reference) == DType::undefined) continue;
    const Node* node = uncut.topology().producer(pair.reference);
    if (node == nullptr && evidence.reference->find_input(pair.reference) == nullptr) continue;
    const bool ever_compared = figures->second.samples > 0 && figures->second.elements > 0;
    if (ever_compared || is(node, trait::selects)) usable.insert(pair.reference);
  }
  return usable;
}

RoundedCopy handed_on(const Pair& pair) { return pair.rounded.value_or(RoundedCopy{pair.target, pair.reading}); }

std::vector<std::string> own_inputs_of(const TargetInfo& target) {
  std::vector<std::string> names;
  if (target.form() != TargetForm::graph) return names;
  for (const ValueInfo& input : target.graph->inputs) names.push_back(input.name);
  return names;
}

Interval held_by(const Pair& pair, const Figures& figures) {
  if (pair.encoding) {
    auto [low, high] = pair.encoding->range();
    for (size_t i = 1; i < pair.encoding->scale.size(); ++i) {
      low = std::min(low, pair.encoding->range(i).first);
      high = std::max(high, pair.encoding->range(i).second);
    }
    return {static_cast<float>(low), static_cast<float>(high)};
  }
  const std::optional<ValueRange>& seen = figures.target_range;
  if (!seen || seen->min == seen->max || pair.rounded) return {};
  return {static_cast<float>(seen->min), static_cast<float>(seen->max)};
}

Interval kept_by(const Node* reader, const Graph& graph, const Pair& pair) {
  const std::optional<Bounds> bounds = telling_bounds(reader, constants_of(graph));
  if (!bounds) return {};
  if (!pair.rescaling) return {static_cast<float>(bounds->low), static_cast<float>(bounds->high)};
  return bounds->low == 0 && std::ranges::min(pair.rescaling->gain) > 0 ? Interval{.low = 0} : Interval();
}

}  // namespace

const Tensor* Observation::target_view(const std::string& tensor) const {
  const auto own = target.find(tensor);
  const auto given = fed.find(tensor);
  const auto expected = reference.find(tensor);
  if (own != target.end() && expected != reference.end() && own->second.is_numeric() &&
      own->second.shape() == expected->second.shape()) {
    return &own->second;
  }
  return given != fed.end() ? &given->second : nullptr;
}

Subject::Subject(const Case& evidence, const StageCase& stage, const Subject* before)
    : evidence_(&evidence),
      stage_(&stage),
      before_(before),
      model_(*evidence.reference, *evidence.values, *stage.alignment),
      regions_(model_.graph, model_.values, usable_pairs(evidence, stage)) {
  const Topology plain(*evidence.reference);
  const std::map<std::string, int64_t> axes = channel_axes(*evidence.reference, *evidence.values);
  for (const Pair& pair : stage.alignment->pairs) {
    if (!regions_.is_cut(pair.reference) || !site_index_.emplace(pair.reference, sites_.size()).second) continue;
    const Figures& figures = stage.against_reference.at(pair.reference);
    const DType dtype = regions_.dtype(pair.reference);
    Site site{.name = pair.reference,
              .pair = &pair,
              .figures = &figures,
              .node = regions_.topology().producer(pair.reference),
              .channel_axis = axes.contains(pair.reference) ? axes.at(pair.reference) : 0,
              .discrete = dtype == DType::boolean || (is_integer(dtype) && bit_width(dtype) > 16),
              .held = held_by(pair, figures),
              .kept = kept_by(plain.sole_consumer(pair.reference), *evidence.reference, pair)};
    if (pair.rescaling) site.node = &node_named(model_.graph, plain.producer(pair.reference)->name);
    if (figures.masked > 0) site.mask_below = mask_ceiling;
    if (evidence.scorer->padding().axes.contains(site.name)) site.padding = &evidence.scorer->padding();
    sites_.push_back(std::move(site));
  }
}

const Site* Subject::find(const std::string& tensor) const {
  const auto found = site_index_.find(tensor);
  return found == site_index_.end() ? nullptr : &sites_[found->second];
}

bool Subject::identical() const {
  return std::ranges::all_of(
      sites_, [](const Site& site) { return site.figures->mismatches == 0 && site.figures->shape_mismatches == 0; });
}

bool Subject::is_quantized() const {
  const auto first = std::ranges::find_if(
      sites_, [&](const Site& site) { return !site.discrete && regions_.span(site.name).has(trait::product); });
  const bool is_exact = first != sites_.end() &&
                        (first->figures->identical() ||
                         first->figures->sqnr_db > -10 * std::log10(threshold::approximation / threshold::explains));
  return !is_exact || std::ranges::any_of(sites_, [](const Site& site) {
    return site.pair->encoding && site.pair->encoding->is_affine();
  });
}

Observation Subject::assemble(size_t position, const TensorMap& stored) const {
  throw_if_cancelled();
  const Sample& sample = evidence_->samples[position];
  Observation seen{.position = position,
                   .index = sample.index,
                   .reference = reference_->run(sample.inputs),
                   .fed = stage_->samples[position].inputs};
  for (const Site& site : sites_) {
    const auto [name, reading] = handed_on(*site.pair);
    const auto value = stored.find(name);
    const auto expected = seen.reference.find(site.name);
    if (value == stored.end() || expected == seen.reference.end() || !value->second.is_numeric()) continue;
    seen.target[site.name] = apply_reading(reading, value->second, expected->second.shape());
  }
  for (const std::string& input : own_inputs_of(info())) {
    if (stored.contains(input)) seen.own_inputs[input] = stored.at(input);
  }
  return seen;
}

void Subject::observe(std::span<const size_t> positions, const std::function<void(size_t, Observation)>& use) const {
  Target& target = *stage_->target;
  if (!reference_) {
    std::vector<std::string> partners = own_inputs_of(info());
    NameSet listed(partners.begin(), partners.end());
    for (const Site& site : sites_) {
      if (const std::string name = handed_on(*site.pair).target; listed.insert(name).second) partners.push_back(name);
    }
    target.select(partners);
    reference_.emplace(regions_.graph(), all_tensors(regions_.graph()));
  }
  const size_t chunk = std::max(info().batch_size, samples_at_once);
  for (size_t first = 0; first < positions.size(); first += chunk) {
    std::vector<Sample> batch;
    for (const size_t position : positions.subspan(first, std::min(chunk, positions.size() - first))) {
      batch.push_back(stage_->samples[position]);
    }
    const std::vector<TensorMap> stored = info().concurrent ? std::vector<TensorMap>() : target.run(batch);
    if (!info().concurrent && stored.size() < batch.size())
      fail_device("'{}' stopped in the middle of a run", info().name);
    parallel_for(batch.size(), [&](size_t i) {
      Observation seen =
          assemble(positions[first + i], info().concurrent ? target.run({&batch[i], 1}).at(0) : stored.at(i));
      use(first + i, std::move(seen));
    });
  }
}

Finding Subject::finding_at(const Site& site, const char* cause) const {
  Finding finding{.cause = cause, .tensor = site.name, .stage = info().name};
  if (site.node != nullptr) finding.node = site.node->name;
  for (const Node* node : regions_.span(site.name).nodes) {
    if (!is_synthetic(node->name)) finding.nodes.push_back(node->name);
  }
  return finding;
}

}  // namespace layerscope::diagnosis
