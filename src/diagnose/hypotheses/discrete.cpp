#include "diagnose/hypotheses/discrete.h"

#include <algorithm>
#include <cmath>

#include "diagnose/words/words.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

// A fault in one sample's integers.
struct Flaw {
  const char* pattern = nullptr;
  std::string evidence;
};

// The target's indices must exist, and pick values that equal the expected ones as nearly as the target can tell.
std::optional<Flaw> flaw_in_indices(const Site& site, const Observation& seen, const Tensor& replay,
                                    const std::vector<int64_t>& found) {
  const Node& node = *site.node;
  const Tensor* exact = seen.target_view(node.input(0));
  const Tensor& data = exact != nullptr ? *exact : seen.reference.at(node.input(0));
  const auto [outer, size, inner] = split_at(data.shape(), ranked_axis(node));
  const std::vector<double> values = to_doubles(data);
  const std::vector<int64_t> expected = to_int64s(replay);
  if (values.empty() || expected.empty()) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(values);
  const double tie = (highest - lowest) / 255;  // What 8 bits cannot tell apart.
  const int64_t picks = std::ssize(expected) / (outer * inner);
  const bool ordered = node.get<int64_t>("sorted", 1) != 0;
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    if (found[i] < 0 || found[i] >= size) {
      return Flaw{pattern::index,
                  fmt::format("element {} is the index {}, but the axis has {} entries", i, found[i], size)};
    }
    const auto value_at = [&](int64_t index) { return values[(i / inner / picks * size + index) * inner + i % inner]; };
    if (exact != nullptr && ordered && std::abs(value_at(found[i]) - value_at(expected[i])) > tie) {
      return Flaw{pattern::index,
                  fmt::format("element {} picks entry {} ({}) where entry {} ({}) is due, which is no tie", i, found[i],
                              number(value_at(found[i])), expected[i], number(value_at(expected[i])))};
    }
  }
  return std::nullopt;
}

std::optional<Flaw> flaw_in_size(const Tensor& replay, const std::vector<int64_t>& found, bool inputs_known) {
  const std::vector<int64_t> expected = to_int64s(replay);
  const auto rows = [&](size_t count) {
    const size_t width = replay.shape().size() == 2 ? static_cast<size_t>(replay.shape()[1]) : 1;
    return count / std::max<size_t>(width, 1);
  };
  const bool padded = found.size() > expected.size() &&
                      std::all_of(found.begin() + std::ssize(expected), found.end(), [](int64_t v) { return v <= 0; });
  if (padded && rows(found.size() - expected.size()) > (inputs_known ? 0 : 1)) {
    return Flaw{pattern::size,
                fmt::format("it has {} rows where {} are due; the {} extra rows are padding, which "
                            "later layers and your code may take for results",
                            rows(found.size()), rows(expected.size()), rows(found.size() - expected.size()))};
  }
  return std::nullopt;  // Ties between rounded scores change a selection's size honestly.
}

std::optional<Flaw> flaw_in_integers(const Tensor& replay, const std::vector<int64_t>& found) {
  const std::vector<int64_t> expected = to_int64s(replay);
  const auto [left, right] = std::ranges::mismatch(expected, found);
  if (left == expected.end()) return std::nullopt;
  return Flaw{nullptr, fmt::format("element {} is {} where {} is due, in arithmetic that has no rounding",
                                   left - expected.begin(), *right, *left)};
}

}  // namespace

std::optional<Finding> check_discrete(const Subject& subject, const Site& site, const Observation& seen,
                                      const Tensor& replay) {
  const auto target = seen.target.find(site.name);
  if (target == seen.target.end() || !replay.is_numeric()) return std::nullopt;
  const std::vector<int64_t> found = to_int64s(target->second);
  if (found == to_int64s(replay)) return std::nullopt;

  const Regions& regions = subject.regions();
  const Span span = regions.span(site.name);
  const bool has_floats = std::ranges::any_of(span.nodes, [&](const Node* node) {
    return std::ranges::any_of(node->inputs, [&](const std::string& read) { return is_float(regions.dtype(read)); });
  });
  std::optional<Flaw> flaw;
  if (found.size() != replay.size()) {
    if (is(site.node, trait::selects)) flaw = flaw_in_size(replay, found, span.nodes.size() == 1);
  } else if (is(site.node, trait::ranks)) {
    if (seen.reference.contains(site.node->input(0))) flaw = flaw_in_indices(site, seen, replay, found);
  } else if (!has_floats && !span.has(trait::ranks)) {
    // Integers that went through float32 on their way here are only exact up to 2^24.
    const bool lossless =
        !is_float(target->second.dtype()) || to_doubles(convert(replay, DType::f32)) != to_doubles(target->second);
    if (lossless) flaw = flaw_in_integers(replay, found);
  }
  if (!flaw) return std::nullopt;

  Finding finding = subject.finding_at(site, site.node != nullptr ? cause::mismatch : cause::input);
  if (flaw->pattern != nullptr) finding.pattern = flaw->pattern;
  finding.sample = static_cast<int64_t>(seen.index);
  finding.evidence = fmt::format("In sample {}, {}.", seen.index, flaw->evidence);
  if (site.node == nullptr) {
    finding.advice = "Feed the target the same samples as the reference, in the same order.";
  } else if (finding.pattern == pattern::size) {
    finding.advice = "Cut the result to its valid count before using it.";
  } else {
    finding.advice = vendor_advice(site.name);
  }
  return finding;
}

}  // namespace layerscope::diagnosis
