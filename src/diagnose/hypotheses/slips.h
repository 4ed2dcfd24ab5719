#pragma once

// What programs do to an input by mistake, each as a change of the right tensor.

#include <functional>
#include <string>

#include "diagnose/measure/series.h"
#include "result/finding.h"

namespace layerscope::diagnosis {

using Transform = std::function<Tensor(const Tensor&)>;
using Line = std::pair<double, double>;  // Gain and offset.

struct Candidate {
  std::string words;  // Completes "the target saw this input ...".
  Transform apply;
  std::string advice;      // If there is more to say than to feed it the right one.
  bool resamples = false;  // The picture that it came from is lost, so this can only come close.
  const char* pattern = pattern::preprocessing;
};

// The axis of an image's 2 to 4 colour channels.
std::optional<int64_t> colour_axis(const Shape& shape);
// One line for all values, or one for each colour.
Transform normalise(std::vector<Line> lines);

// Other layouts and orders of the colours.
std::vector<Candidate> rearrangements(const Shape& shape);
std::vector<Candidate> normalisations(const Shape& shape);
// Other letterboxes, crops, turns, strides of the rows and colour formats.
std::vector<Candidate> picture_slips(const Tensor& example);

}  // namespace layerscope::diagnosis
