#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "stats/pair_stats.h"
#include "tasks/class_counts.h"
#include "tasks/detect/precision.h"
#include "tasks/infer/evidence.h"
#include "tasks/scorer.h"

namespace layerscope {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

Tensor row_of(const std::vector<float>& values) { return Tensor::from({1, std::ssize(values)}, values); }

TEST(OutputSums, AgreesWithTheRowOfAMaskedOutput) {
  const Tensor reference = row_of({3, 4, -1e4, -1e4});
  const Tensor target = row_of({3, 4.5, -1e4, -9990});
  EXPECT_DOUBLE_EQ(OutputSums::of(reference, target).noise(), 0.01);
  EXPECT_NEAR(OutputSums::of(compare(reference, target)).noise(), 0.01, 1e-9);
}

TEST(OutputSums, NanMeetsNoGoalEvenWhereTheReferenceHasIt) {
  const OutputSums shared = OutputSums::of(row_of({1, not_a_number}), row_of({1, not_a_number}));
  EXPECT_EQ(shared.noise(), broken_noise);
  EXPECT_EQ(shared.share(), 0);
  const OutputSums lost = OutputSums::of(row_of({1, 2}), row_of({1, not_a_number}));
  EXPECT_EQ(lost.noise(), broken_noise);
  EXPECT_EQ(lost.share(), 1);
}

TEST(OutputSums, SpoiltZerosAndExtraValuesLoseTheSignal) {
  EXPECT_EQ(OutputSums::of(row_of({0, 0}), row_of({0, 1e-3})).noise(), 1);
  EXPECT_EQ(OutputSums::of(row_of({1, 2}), row_of({1, 2, 3})).noise(), 1);
  EXPECT_DOUBLE_EQ(OutputSums::of(row_of({3, 4}), row_of({3})).share(), 16.0 / 25);
}

TEST(Scorer, WeighsFloatOutputsEquallyAndLeavesIndicesOut) {
  const Scorer scorer(Graph{.outputs = {{"large", DType::f32}, {"small", DType::f32}, {"index", DType::i64}}});
  const TensorMap reference = {
      {"large", row_of({1000})}, {"small", row_of({1, 1})}, {"index", Tensor::from<int64_t>({1}, {1})}};
  OutputScore score = scorer.score(reference, {{"small", row_of({2, 2})}, {"index", Tensor::from<int64_t>({1}, {9})}});
  EXPECT_DOUBLE_EQ(score.share(), 0.5);
  EXPECT_DOUBLE_EQ(score.effective_values(), 2);
  score.merge(scorer.score(reference, reference));
  EXPECT_DOUBLE_EQ(score.share(), 0.25);
  EXPECT_EQ(Scorer(Graph{.outputs = {{"index", DType::i64}}}).outputs(), std::vector<std::string>{"index"});
}

TEST(Precision, ABoxTakesATruthOnceAndACrowdExcusesIt) {
  const std::vector<Wanted> wanted = {{{0, 0, 10, 10}}, {{20, 20, 60, 60}, true}, {{70, 70, 80, 80}}};
  const std::vector<ScoredBox> boxes =
      match_boxes({{25, 25, 30, 30, 0.9F}, {0, 0, 10, 7.2F, 0.8F}, {0, 0, 10, 10, 0.7F}}, wanted);
  EXPECT_EQ(boxes[0].ignored, 0b1111111111);
  EXPECT_EQ(boxes[1].hits, 0b0000011111);
  EXPECT_EQ(boxes[2].hits, 0b1111100000);
  // One of two truths is found, which covers the recalls from 0 to 0.5.
  EXPECT_DOUBLE_EQ(average_precision(boxes, 2, 0, sample_groups), 51.0 / 101);
  EXPECT_DOUBLE_EQ(average_precision(boxes, 2, 9, sample_groups), 25.5 / 101);
}

TEST(Padding, FollowsEachSequenceOfABatchAlongEveryAxis) {
  const Padding padding{.mask = "mask", .axes = {{"scores", {1, 2}}, {"flat", {0}}}};
  const TensorMap inputs = {{"mask", Tensor::from<int64_t>({2, 2}, {1, 0, 0, 1})}};
  EXPECT_EQ(padding.places("scores", {2, 2, 2}, inputs), (std::vector<uint8_t>{0, 1, 1, 1, 1, 1, 1, 0}));
  EXPECT_EQ(padding.places("flat", {4, 1}, inputs), (std::vector<uint8_t>{0, 1, 1, 0}));
  EXPECT_TRUE(padding.places("scores", {2, 3, 3}, inputs).empty());
  EXPECT_TRUE(padding.places("scores", {2, 2, 2}, {}).empty());
}

TEST(TaskEvidence, ReadsClassNamesAsExportersWriteThem) {
  const std::vector<std::string> names = {"cat", "hot dog, large", "potter's wheel"};
  for (const char* text :
       {R"({0: 'cat', 1: 'hot dog, large', 2: "potter's wheel"})", R"(["cat", "hot dog, large", "potter's wheel"])",
        R"({"0": "cat", "1": "hot dog, large", "2": "potter's wheel"})"}) {
    const Graph model{.metadata = {{"names", text}}};
    EXPECT_EQ(TaskEvidence(model, {}, {}).class_names(), names) << text;
  }
}

TEST(ClassCounts, FindsTheClassAxisAndNeverAgreesWithNan) {
  const ClassCounts pixels = ClassCounts::of(Tensor::from<float>({1, 2, 1, 3}, {1, 0, 1, 0, 1, 0}),
                                             Tensor::from<float>({1, 2, 1, 3}, {1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(std::pair(pixels.rows, pixels.agreed), (std::pair<int64_t, int64_t>(3, 2)));
  const ClassCounts broken = ClassCounts::of(row_of({2, 1}), row_of({2, not_a_number}), 0);
  EXPECT_EQ(broken.agreed, 0);
  EXPECT_EQ(broken.reference_right, 1);
  EXPECT_EQ(broken.target_right, 0);
}

}  // namespace
}  // namespace layerscope
