#include <gtest/gtest.h>

#include <cmath>

#include "diagnose/measure/own_error.h"
#include "diagnose/measure/patterns.h"
#include "stats/least_squares.h"

namespace layerscope::diagnosis {
namespace {

Series irregular(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = 3 * std::sin(static_cast<float>(i * i % 1009));
  return {Tensor::from(shape, values)};
}

TEST(Series, FindsTheStepOfRoundedValuesOnly) {
  const Series values = irregular({500});
  EXPECT_FALSE(estimate_step(values));
  EXPECT_NEAR(estimate_step(mapped(values, [](float v) { return std::nearbyint(v / 0.037) * 0.037; })).value(), 0.037,
              1e-6);
}

TEST(Patterns, AGainIsFoundThroughSaturation) {
  const Series expected = irregular({500});
  const Match match = match_gain(expected, clamped(mapped(expected, [](float v) { return 2 * v + 0.5; }), {-3, 3}));
  EXPECT_NEAR(match.gain.value(), 2, 1e-4);
  EXPECT_NEAR(match.offset.value(), 0.5, 1e-4);
  EXPECT_LT(match.residual, 1e-6);
}

TEST(Patterns, NamesAnOrderOfChannels) {
  const Series expected = irregular({1, 4, 64});
  EXPECT_FALSE(match_channel_order(expected, expected, 1));
  const Match match = match_channel_order(expected, {take_along(expected[0], 1, {3, 2, 1, 0})}, 1).value();
  EXPECT_TRUE(match.words.ends_with("reversed")) << match.words;
}

TEST(OwnError, LeavesOutClippingThatAnEarlierErrorCaused) {
  const Figures figures;
  const Site site{.figures = &figures, .held = {0, 4}};
  const auto three = [](float a, float b, float c) { return Tensor::from<float>({3}, {a, b, c}); };
  // The first value is pushed out of range, the second lies outside anyway, and the third is rounded.
  const OwnSums sums =
      own_sums(site, {.reference = three(3, 6, 1), .replay = three(7, 6, 1), .target = three(4, 4, 1.5)});
  EXPECT_DOUBLE_EQ(sums.own, 9 + 4 + 0.25);
  EXPECT_DOUBLE_EQ(sums.inherent, 4 + 0.25);
}

TEST(Regions, ASpanEndsAtTheNearestCuts) {
  const Graph graph{
      .nodes = {{"a", "Relu", {"x"}, {"a"}}, {"b", "Tanh", {"a"}, {"b"}}, {"y", "Add", {"b", "x"}, {"y"}}},
      .inputs = {{"x"}},
      .outputs = {{"y"}}};
  const ValueInfos values;
  const Span span = Regions(graph, values, {"a", "y"}).span("y");
  EXPECT_EQ(span.nodes, (std::vector<const Node*>{&graph.nodes[1], &graph.nodes[2]}));
  EXPECT_EQ(NameSet(span.inputs.begin(), span.inputs.end()), (NameSet{"a", "x"}));
}

TEST(FailureOf, LetsBugsThrough) {
  EXPECT_EQ(failure_of([] { fail("refused"); }), "refused");
  EXPECT_THROW(failure_of([] { throw std::out_of_range("a bug"); }).reset(), std::out_of_range);
}

TEST(LeastSquares, SolvesBesideAColumnOfZeros) {
  const std::vector<double> weights = least_squares({{1, 1, 1}, {0, 0, 0}, {0, 1, 2}}, {5, 3, 1});
  EXPECT_NEAR(weights[0], 5, 1e-4);
  EXPECT_EQ(weights[1], 0);
  EXPECT_NEAR(weights[2], -2, 1e-4);
}

}  // namespace
}  // namespace layerscope::diagnosis
