#pragma once

#include <optional>
#include <vector>

#include "engine/plan.h"

namespace layerscope {

// One sample's tensors.
struct Observed {
  Sample sample;
  std::optional<int64_t> label;
  TensorMap reference;
  std::vector<TensorMap> stages;  // As the targets returned them.
};

// A stage's tensor in the reference's layout, if the sample has it.
std::optional<Tensor> read_pair(const Pair& pair, const TensorMap& reference, const TensorMap& stage);

// A failing device may deliver fewer samples than asked, but never none.
std::vector<TensorMap> run_some(Target& target, std::span<const Sample> samples);

// The outputs of the last stage that has values, beside the reference's.
Answers answers_of(const Plan& plan, const std::vector<ValueInfo>& outputs, const Observed& observed);

// Compares every pair of one sample, and scores its answers.
Totals compare_sample(const Plan& plan, const Scorer& scorer, const Observed& observed, const Answers& answers);

}  // namespace layerscope
