#include <gtest/gtest.h>
#include <hwy/highway.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/json.h"
#include "seeded.h"
#include "stats/kernel.h"
#include "stats/pair_stats.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

constexpr float inf32 = std::numeric_limits<float>::infinity();
constexpr float nan32 = std::numeric_limits<float>::quiet_NaN();

Tensor flat_floats(const std::vector<float>& values) { return Tensor::from({std::ssize(values)}, values); }

// A third of the reference is zero, as after a ReLU.
std::pair<Tensor, Tensor> noisy_pair(const Shape& shape, uint32_t seed, float size = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> reference(element_count(shape));
  std::vector<float> target(reference.size());
  for (size_t i = 0; i < reference.size(); ++i) {
    reference[i] = random() % 3 == 0 ? 0 : size * normal(random);
    target[i] = reference[i] + (random() % 4 == 0 ? 0 : 0.01F * size * normal(random));
  }
  return {Tensor::from(shape, reference), Tensor::from(shape, target)};
}

// Equal but for the rounding of fractions.
bool nearly_same(const Json& a, const Json& b, double tolerance) {
  if (a.is_number_float() && b.is_number_float()) {
    return std::abs(a.get<double>() - b.get<double>()) <= tolerance * std::abs(b.get<double>());
  }
  if (!a.is_structured() || a.type() != b.type() || a.size() != b.size()) return a == b;
  return std::equal(a.begin(), a.end(), b.begin(),
                    [&](const Json& x, const Json& y) { return nearly_same(x, y, tolerance); });
}

StatsPlan full_plan() { return {1, Encoding::per_tensor(DType::i8, 0.01, 3), ValueRange{-3, 3}}; }
using FlagNames = std::vector<Flag>;

TEST(Stats, MatchesFiguresWorkedByHand) {
  const Figures figures = compare(Tensor::from<float>({2, 2}, {3, 0, 0, 4}), Tensor::from<float>({2, 2}, {3, 0, 1, 2}),
                                  {.channel_axis = 0, .encoding = Encoding::per_tensor(DType::u4, 0.25)});
  EXPECT_NEAR(*figures.sqnr_db, 10 * std::log10(25.0 / 5), 1e-12);
  EXPECT_NEAR(*figures.cosine, 17 / (5 * std::sqrt(14.0)), 1e-12);
  EXPECT_NEAR(*figures.relative_euclidean, std::sqrt(5.0) / 5, 1e-12);
  EXPECT_EQ(figures.mse, 1.25);
  EXPECT_EQ(figures.mean_abs_error, 0.75);
  EXPECT_EQ(figures.mean_abs_percent_error, 25);
  EXPECT_EQ(figures.max_error_steps, 8);
  EXPECT_EQ(figures.clipped_share, 0.25);
  EXPECT_EQ(figures.worst_channel->index, 1);
  EXPECT_EQ(figures.max_error_at->index, 3);
  EXPECT_EQ(figures.first_mismatch->index, 2);
}

// Float64 tensors take the scalar loop.
TEST(Stats, EverySimdTargetMatchesTheScalarLoop) {
  std::vector<Shape> shapes = {{1, 1},      {1, 15},     {1, 16},      {1, 17},     {3, 1001},
                               {2, 50, 49}, {1, 700, 3}, {2, 3, 2500}, {1, 2, 2048}};
  for_seeds(16, [&](Draw& draw) { shapes.push_back({draw.between(1, 2), draw.between(1, 9), draw.between(1, 300)}); });
  for (const int64_t simd : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(simd);
    for (const Shape& shape : shapes) {
      for (const float size : {1.0F, 1e20F, 1e-25F}) {
        SCOPED_TRACE(std::string(hwy::TargetName(simd)) + " " + to_string(shape) + " " + std::to_string(size));
        const auto [reference, target] = noisy_pair(shape, static_cast<uint32_t>(element_count(shape)), size);
        const StatsPlan plan = full_plan();
        const Json fast = to_json(compare(reference, target, plan));
        const Json slow = to_json(compare(convert(reference, DType::f64), convert(target, DType::f64), plan));
        for (const auto& [name, value] : slow.items()) {
          EXPECT_TRUE(nearly_same(fast[name], value, name.starts_with("by_") ? 1e-3 : 1e-6)) << name;
        }
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Stats, TheKernelTakesOrdinaryBlocksAtAnyAlignmentAndDeclinesOthers) {
  std::vector<float> reference(block_elements + 3, 0.1F);  // Equal terms make rounding errors add up.
  std::vector<float> target(reference.size(), 0.1007F);
  for (const size_t offset : {0, 1, 3}) {
    const auto sums = sum_block({&reference[offset], &target[offset], block_elements}, true);
    ASSERT_TRUE(sums);
    EXPECT_NEAR(sums->energy.signal / block_elements / (double{0.1F} * 0.1F), 1, 1e-6);
    EXPECT_EQ(sums->reference_range->min, 0.1F);
  }
  for (const float odd : {nan32, inf32, 1e20F}) {
    target[5] = odd;
    EXPECT_FALSE(sum_block({reference.data(), target.data(), 7}, true));
  }
}

TEST(Stats, AnySplitAndOrderOfSamplesMergesAlikeThroughTheSavedForm) {
  const auto property = [] {
    const int samples = *rc::gen::inRange(1, 300);
    const int64_t length = *rc::gen::inRange(1, 40);
    std::vector<PairStats> shards(*rc::gen::inRange(1, 5));
    std::mt19937 random(*rc::gen::arbitrary<uint32_t>());
    PairStats whole;
    for (int sample = 0; sample < samples; ++sample) {
      const auto [reference, target] = noisy_pair({1, 3, length + sample % 2}, random());
      whole.add(reference, target, full_plan(), sample);
      shards[(sample * shards.size() / samples + random() % 2) % shards.size()].add(reference, target, full_plan(),
                                                                                    sample);
    }
    std::ranges::shuffle(shards, random);
    PairStats merged;
    for (const PairStats& shard : shards) {
      PairStats loaded;
      from_json(parse_json(dump_json(to_json(shard)), "shard"), loaded, "shard");
      RC_ASSERT(to_json(loaded) == to_json(shard));
      merged.merge(loaded);
    }
    RC_ASSERT(nearly_same(to_json(merged.figures(full_plan())), to_json(whole.figures(full_plan())), 1e-12));
  };
  rc::detail::TestParams seeded;
  seeded.seed = 1;
  seeded.maxSuccess = 8;
  seeded.disableShrinking = true;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

TEST(Stats, PlotsAreBoundedCoverEveryChannelAndKeepTheOutlier) {
  constexpr int64_t channels = 64;
  std::vector<float> reference(channels * 2048);
  for (size_t i = 0; i < reference.size(); ++i) reference[i] = static_cast<float>(i % channels) + 0.5F;
  std::vector<float> target = reference;
  target[77777] = -500;
  const StatsPlan plan{.plot_range = ValueRange{0, channels}};
  PairStats stats;
  stats.add(flat_floats(reference), flat_floats(target), plan, 1000);
  const Figures figures = stats.figures(plan);
  EXPECT_EQ(figures.histogram->reference, std::vector<int64_t>(64, 32));
  EXPECT_LE(figures.scatter->target.size(), 256U);
  EXPECT_EQ(figures.scatter->target[0], -500);
  EXPECT_EQ(figures.by_sample->group, 8);
  EXPECT_EQ(figures.by_sample->sqnr_db.size(), 126U);
  EXPECT_EQ(figures.worst_sample->index, 1000);
}

TEST(Stats, UndefinedFiguresAreEmptyAndFlagged) {
  const auto of = [](const std::vector<float>& r, const std::vector<float>& t) {
    return compare(flat_floats(r), flat_floats(t));
  };
  EXPECT_TRUE(of({0, 0}, {0, 0}).identical());
  EXPECT_TRUE(of({1, nan32, -inf32}, {1, nan32, -inf32}).identical());
  EXPECT_EQ(of({0, 0}, {1, 1}).flags, FlagNames{Flag::zero_reference});
  EXPECT_FALSE(of({0, 0}, {1, 1}).sqnr_db);
  EXPECT_EQ(of({1, 1}, {0, 0}).sqnr_db, 0);
  EXPECT_FALSE(of({1, 1}, {0, 0}).cosine);
  EXPECT_EQ(of({}, {}).flags, FlagNames{Flag::empty});
  EXPECT_FALSE(of({1}, {1, 1}).identical());

  const Figures overflow = of({10, 70000}, {11, inf32});
  EXPECT_EQ(overflow.flags, FlagNames{Flag::non_finite});
  EXPECT_FALSE(overflow.sqnr_db || overflow.cosine || overflow.mse || overflow.max_abs_error);
  EXPECT_NEAR(*overflow.finite_sqnr_db, 20, 1e-12);
  EXPECT_EQ(overflow.first_non_finite_mismatch->index, 1);
  EXPECT_EQ(overflow.reference_range->max, 70000);
  EXPECT_EQ(compare(Tensor::from<double>({1}, {1e200}), Tensor::from<double>({1}, {2e200})).flags,
            FlagNames{Flag::beyond_float64});
}

TEST(Stats, OneSampleOfAnotherShapeWithholdsThePooledFigures) {
  PairStats stats;
  stats.add(flat_floats({1, 2}), flat_floats({1}));
  stats.add(flat_floats({1, 2}), flat_floats({1, 3}), {}, 1);
  EXPECT_EQ(stats.figures().flags, FlagNames{Flag::shape_mismatch});
  EXPECT_FALSE(stats.figures().sqnr_db);
}

TEST(Stats, IntegersAreCountedExactly) {
  constexpr int64_t large = int64_t{1} << 62;
  const Figures figures = compare(Tensor::from<int64_t>({2}, {4, large}), Tensor::from<int64_t>({2}, {4, large + 1}));
  EXPECT_EQ(figures.flags, FlagNames{Flag::not_float});
  EXPECT_EQ(figures.mismatches, 1);
  EXPECT_EQ(figures.max_abs_error, 1);
  EXPECT_FALSE(figures.sqnr_db);
}

TEST(Stats, MasksAreLeftOutAndOtherLargeValuesAreNot) {
  for (const float mask : {-1e4F, -65535.0F, -1e9F, std::numeric_limits<float>::lowest()}) {
    const Figures figures = compare(flat_floats({3, -4, mask + 5, mask}), flat_floats({0, 0, mask, -inf32}));
    EXPECT_EQ(figures.flags, (FlagNames{Flag::mask, Flag::zero_target}));
    EXPECT_EQ(figures.masked, 2);
    EXPECT_EQ(figures.sqnr_db, 0);
    EXPECT_EQ(figures.reference_range->min, -4);
    EXPECT_EQ(figures.masked_target_max, mask);
  }
  std::vector<float> lone_outlier(10000, 1);
  lone_outlier[9] = -20000;
  for (const std::vector<float>& values :
       {std::vector<float>{3, -255}, {-1e20F, 1e20F, 0}, {0, -1e20F, -2e20F, -7e20F}, {-1e9F, -1e9F}, lone_outlier}) {
    EXPECT_EQ(compare(flat_floats(values), flat_floats(values)).masked, 0);
  }
}

TEST(Stats, StepsFollowEachChannelsAndEachBlocksScale) {
  const Tensor reference = Tensor::from<float>({2, 2}, {1, 8, 1, 8});
  const Tensor target = Tensor::from<float>({2, 2}, {1, 7, 1, 7});
  const Encoding by_row{.dtype = DType::i4, .scale = {1, 2}, .axis = 0};
  const Encoding by_block{.dtype = DType::i4, .scale = {1, 2}, .axis = 1, .block_size = 2};
  for (const Encoding& encoding : {by_row, by_block}) {
    const Figures figures = compare(reference, target, {.encoding = encoding});
    EXPECT_EQ(figures.rms_error_steps, std::sqrt(1.25 / 4));
    EXPECT_EQ(figures.clipped_share, 0.25);
  }
}

}  // namespace
}  // namespace layerscope
