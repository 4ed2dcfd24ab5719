#pragma once

#include "diagnose/measure/ranges.h"

namespace layerscope::diagnosis {

// Another rounding for one tensor.
struct Setting {
  const Site* site = nullptr;
  double old_step = 0;
  ValueRange range;
  double levels = 0;  // 0 leaves it in float.
};

// A constant of the reference as the target would hold it: rounded in another way, or not at all.
struct NewWeight {
  const WeightPair* pair = nullptr;
  std::optional<Encoding> encoding;

  Tensor values() const { return encoding ? round_trip(pair->expected, *encoding) : pair->expected; }
};

// A piece of advice, in a form that can be tried.
struct Remedy {
  std::string words;  // In the imperative, without a capital: "give it 16 bits".
  std::vector<Setting> settings;
  std::vector<const Site*> mended;  // These lose their whole own error.
  // New values for constants. They can be tried only where the target is a graph...
  std::vector<NewWeight> weights;
  // ...so this says what they would add to one site's values, by the sample's position.
  const Site* reweighted = nullptr;
  std::map<size_t, Tensor> change;
  // Judged on this part of the first setting's tensor, where the outputs' figure would hide it.
  std::optional<DeadSlice> slice;

  void set_change(const Specimen& specimen, const Series& before, const Series& after) {
    for (size_t i = 0; i < after.size(); ++i) {
      const float* old = before[i].values<float>().data();
      change[specimen.observations[i]->position] = mapped(after[i], [&](float value) { return value - *old++; });
    }
  }
};

}  // namespace layerscope::diagnosis
