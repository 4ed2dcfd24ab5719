#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/json.h"
#include "engine/comparison.h"
#include "engine/rows.h"
#include "engine/sample_totals.h"

namespace layerscope {
namespace {

const Graph scores_model{.outputs = {{"y", DType::f32}}};

Totals totals_of_sample(size_t index, float second_score) {
  const Plan plan{.stages = {{.alignment = {.pairs = {{"y", "y_q"}}}, .stats = {{}}}}};
  const Observed observed{.sample = {.index = index},
                          .label = 0,
                          .reference = {{"y", Tensor::from<float>({1, 2}, {1, 0})}},
                          .stages = {{{"y_q", Tensor::from<float>({1, 2}, {1, second_score})}}}};
  return compare_sample(plan, Scorer(scores_model), observed, answers_of(plan, scores_model.outputs, observed));
}

TEST(Totals, MergeThroughJsonKeepsCountsAndTheWorstSamples) {
  Totals totals;
  size_t index = 0;
  for (const float second_score : {0.1F, 3.0F, 0.0F, 2.0F}) {
    Totals stored;
    from_json(to_json(totals_of_sample(index++, second_score)), stored, "shard");
    totals.merge(stored);
  }
  EXPECT_EQ(totals.samples, 4);
  EXPECT_EQ(totals.classes.at("y").agreed, 2);
  ASSERT_EQ(totals.worst.size(), 2);
  EXPECT_EQ(totals.worst[0].index, 1);
  EXPECT_EQ(totals.worst[1].index, 3);
  EXPECT_NEAR(*totals.stages[0].against_reference[0].figures().sqnr_db, 10 * std::log10(4 / 13.01), 1e-5);
}

TEST(Totals, RefuseThoseOfAnotherPlan) {
  Totals totals = totals_of_sample(0, 1);
  EXPECT_THROW(totals.merge({.samples = 1}), Error);
}

TEST(SpreadIndices, AnyLeadingPartCoversBothHalves) {
  EXPECT_TRUE(spread_indices(0).empty());
  const std::vector<size_t> few = spread_indices(3);
  EXPECT_EQ(std::set(few.begin(), few.end()), (std::set<size_t>{0, 1, 2}));
  const std::vector<size_t> many = spread_indices(1000);
  for (size_t count = 2; count <= many.size(); count += 2) {
    EXPECT_EQ(std::count_if(many.begin(), many.begin() + count, [](size_t index) { return index < 500; }), count / 2);
  }
}

TEST(StageSummary, HasNoSqnrWhereAnOutputIsLost) {
  const Scorer scorer(scores_model);
  const auto stage_with = [&](float value) {
    const Figures figures = compare(Tensor::from<float>({2}, {3, 4}), Tensor::from<float>({2}, {3, value}));
    return summarize_stage({}, scores_model, scorer, {{"y", figures}}, nullptr);
  };
  EXPECT_NEAR(stage_with(4.5).sqnr_db.value(), 20, 1e-6);
  EXPECT_TRUE(stage_with(4).identical);
  EXPECT_FALSE(stage_with(std::nanf("")).sqnr_db);
}

TEST(NamedEnum, KeepsItsSpellingInJson) {
  EXPECT_EQ(to_json(Status::not_comparable), "not_comparable");
  Flag flag{};
  from_json("not_dequantized", flag, "flag");
  EXPECT_EQ(flag, Flag::not_dequantized);
  from_json("of_a_later_version", flag, "flag");
  EXPECT_EQ(to_json(flag), "of_a_later_version");
  EXPECT_FALSE(parse_name("of_a_later_version", flag));
}

}  // namespace
}  // namespace layerscope
