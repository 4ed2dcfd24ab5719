#pragma once

#include <cstddef>
#include <vector>

#include "fix/accuracy.h"
#include "fix/sites.h"

namespace layerscope {

// Positions among the samples, in rising order. A single sample is in both parts.
struct SampleSplit {
  std::vector<size_t> search;
  std::vector<size_t> held_out;
};

// Whether a conversion may have left any.
enum class Faults { none, possible };

// Gives the search up to half of the judge's samples. Those of a stream are its beginning. Others are drawn evenly
// from the hard and the easy ones, so that neither part's figures are down to chance.
// `start` is the judge's measure of the model.
SampleSplit split_samples(const EditableModel& model, const Judge& judge, const Accuracy& start, size_t most_search,
                          Faults faults);

}  // namespace layerscope
