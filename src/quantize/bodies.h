#pragma once

#include "quantize/quantizer.h"

namespace layerscope {

bool holds_a_product(const Node& node);

// Quantizes each body of an If, Loop or Scan as a model of its own, calibrated on passes through it. So all of a loop's
// iterations share their encodings. Returns whether any was.
bool quantize_bodies(QuantizedModel& model, const SampleStream& calibration, QuantizeOptions options,
                     Progress& progress);

}  // namespace layerscope
