#include "engine/sample_totals.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "formats/onnx/onnx_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Strings have no distance, so each becomes a number that only tells whether they are equal.
void add_strings(PairStats& stats, const Tensor& reference, const Tensor& target, size_t sample) {
  std::map<std::string, int64_t> numbers;
  const auto numbered = [&](const Tensor& tensor) {
    std::vector<int64_t> values;
    for (const std::string& text : strings_of(tensor))
      values.push_back(numbers.emplace(text, numbers.size()).first->second);
    return Tensor::from(tensor.shape(), values);
  };
  const Tensor ours = numbered(reference);
  stats.add(ours, numbered(target), {}, sample);
}

void add_values(PairStats& stats, const Tensor& reference, const Tensor& target, const StatsPlan& plan, size_t sample) {
  if (reference.is_numeric() && target.is_numeric()) {
    stats.add(reference, target, plan, sample);
  } else if (reference.dtype() == DType::string && target.dtype() == DType::string) {
    add_strings(stats, reference, target, sample);
  }
}

// The number of classes, for a float vector or a matrix with one row for each item; else 0.
int64_t class_count(const Tensor& scores) {
  const Shape sizes = without_ones(scores.shape());
  const bool is_matrix = scores.shape().size() == 2 && scores.shape().back() > 1;
  return is_float(scores.dtype()) && scores.size() > 0 && (sizes.size() == 1 || is_matrix) ? sizes.back() : 0;
}

ClassCounts count_classes(const Tensor& reference, const Tensor& target, std::optional<int64_t> label) {
  const int64_t classes = class_count(reference);
  const std::vector<double> ours = to_doubles(reference);
  const std::vector<double> theirs = to_doubles(target);
  ClassCounts counts;
  for (int64_t first = 0; first < std::ssize(ours); first += classes) {
    const auto top = [&](const std::vector<double>& scores) -> int64_t {
      const std::span<const double> row(scores.data() + first, classes);
      if (std::ranges::any_of(row, [](double score) { return std::isnan(score); })) return -1;
      return std::ranges::max_element(row) - row.begin();
    };
    counts.rows += 1;
    counts.agreed += top(ours) == top(theirs) ? 1 : 0;
    if (!label || std::ssize(ours) != classes) continue;
    counts.labelled = 1;
    counts.reference_right = top(ours) == *label ? 1 : 0;
    counts.target_right = top(theirs) == *label ? 1 : 0;
  }
  return counts;
}

double noise_of(const Figures& figures) {
  constexpr double broken = 1e30;
  if (figures.identical()) return 0;
  if (figures.sqnr_db) return std::min(std::pow(10, -*figures.sqnr_db / 10), broken);
  if (figures.non_finite_mismatches > 0 || figures.shape_mismatches > 0) return broken;
  return static_cast<double>(figures.mismatches) / static_cast<double>(std::max<int64_t>(figures.elements, 1));
}

void score_outputs(const StagePlan& stage, const StageTotals& compared, const std::vector<ValueInfo>& outputs,
                   const Observed& observed, const TensorMap& values, Totals& totals) {
  double noise = 0;
  for (const ValueInfo& output : outputs) {
    const auto& pairs = stage.alignment.pairs;
    const auto pair =
        std::find_if(pairs.rbegin(), pairs.rend(), [&](const Pair& p) { return p.reference == output.name; });
    if (pair == pairs.rend()) continue;
    noise += noise_of(compared.against_reference[pairs.rend() - pair - 1].figures());
    const Tensor& ours = observed.reference.at(output.name);
    const std::optional<Tensor> theirs =
        class_count(ours) > 0 ? read_pair(*pair, observed.reference, values) : std::nullopt;
    if (theirs && theirs->is_numeric() && theirs->shape() == ours.shape()) {
      totals.classes[output.name] = count_classes(ours, *theirs, observed.label);
    }
  }
  totals.worst = {{static_cast<int64_t>(observed.index), noise}};
}

}  // namespace

std::optional<Tensor> read_pair(const Pair& pair, const TensorMap& reference, const TensorMap& stage) {
  const auto stored = stage.find(pair.target);
  if (stored == stage.end()) return std::nullopt;
  return apply_reading(pair.reading, stored->second, reference.at(pair.reference).shape());
}

Totals compare_sample(const Plan& plan, const std::vector<ValueInfo>& outputs, const Observed& observed) {
  Totals totals{.samples = 1, .stages = std::vector<StageTotals>(plan.stages.size())};
  std::optional<size_t> previous;
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const std::vector<Pair>& pairs = plan.stages[stage].alignment.pairs;
    if (pairs.empty()) continue;
    StageTotals& compared = totals.stages[stage];
    compared.against_reference.resize(pairs.size());
    std::map<std::string_view, const Pair*> earlier;
    if (previous) {
      compared.against_previous.resize(pairs.size());
      for (const Pair& pair : plan.stages[*previous].alignment.pairs) earlier[pair.reference] = &pair;
    }
    parallel_for(pairs.size(), [&](size_t index) {
      const Pair& pair = pairs[index];
      const StatsPlan& stats_plan = plan.stages[stage].stats[index];
      const std::optional<Tensor> theirs = read_pair(pair, observed.reference, observed.stages[stage]);
      if (!theirs) return;
      add_values(compared.against_reference[index], observed.reference.at(pair.reference), *theirs, stats_plan,
                 observed.index);
      if (!earlier.contains(pair.reference)) return;
      if (const auto before = read_pair(*earlier.at(pair.reference), observed.reference, observed.stages[*previous])) {
        add_values(compared.against_previous[index], *before, *theirs, {stats_plan.channel_axis, stats_plan.encoding},
                   observed.index);
      }
    });
    previous = stage;
  }
  if (previous) {
    score_outputs(plan.stages[*previous], totals.stages[*previous], outputs, observed, observed.stages[*previous],
                  totals);
  }
  return totals;
}

}  // namespace layerscope
