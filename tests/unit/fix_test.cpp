#include <gtest/gtest.h>

#include "fix/editor.h"
#include "fix/goal.h"
#include "model/network.h"
#include "runtime/evaluate.h"
#include "runtime/session.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// y = Tanh(Flatten(x)), rounded before and after the Flatten with one encoding, and at the end with another.
class FixSites : public testing::Test {
 protected:
  const TensorMap inputs = {{"x", Tensor::from<float>({1, 2, 2}, {0.3F, -0.7F, 1.1F, 2.6F})}};
  const Graph reference{.nodes = {{"flat", "Flatten", {"x"}, {"f"}}, {"tanh", "Tanh", {"f"}, {"y"}}},
                        .inputs = {{"x", DType::f32}},
                        .outputs = {{"y"}},
                        .opsets = {{"", 21}}};
  const Encoding coarse = Encoding::per_tensor(DType::i8, 0.5);
  const Graph target = lower({reference, {{"x", coarse}, {"f", coarse}, {"y", Encoding::per_tensor(DType::i8, 0.25)}}});
  const EditableModel model = find_sites(reference, target, observe_values(target, inputs), {}, {});

  std::vector<double> output_of(const Graph& graph) const { return to_doubles(Session(graph).run(inputs).at("y")); }
};

TEST_F(FixSites, RoundingsThatOnlyMovesSeparateAreOneSite) {
  ASSERT_EQ(model.sites.size(), 2);
  EXPECT_EQ(model.sites[0].activation->roundings.size(), 2);
  EXPECT_EQ(model.scales, Scales::power_of_two);
}

TEST_F(FixSites, NoEditGivesTheTargetAndAllInFloatTheReference) {
  EXPECT_NE(output_of(target), output_of(reference));
  EXPECT_EQ(output_of(graph_to_run(model, {})), output_of(target));
  EXPECT_EQ(output_of(graph_to_run(model, all_in_float(model))), output_of(reference));
}

TEST(FixGoal, TheWorstOutputDecides) {
  const Goal goal{.min_sqnr_db = 30};
  EXPECT_NEAR(goal.shortfall_db({1e-5, 1e-2}), 10, 1e-9);
  EXPECT_NEAR(gain_towards(goal, {1e-5, 1e-2}, {1e-9, 1e-2}), 0, 1e-9);
}

}  // namespace
}  // namespace layerscope
