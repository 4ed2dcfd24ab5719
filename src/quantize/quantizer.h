#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/notes.h"
#include "hardware/partition.h"
#include "quantize/calibration.h"
#include "result/deployment.h"
#include "tensor/encoding.h"

namespace layerscope {

enum class QuantizeScope : uint8_t {
  top_level,  // The bodies of If, Loop and Scan stay in float.
  with_bodies,
  one_body,  // The model is one, so it must keep its opset.
};

struct QuantizeOptions {
  DeviceProfile profile;
  PlacementRules placement;
  Scales scales = Scales::asymmetric;  // Of the activations. Weights are symmetric, in powers of two if these are.
  Granularity weight_scales = Granularity::per_channel;
  std::vector<std::string> wide_weights;  // Selectors of the 8-bit layers whose weights alone have 16 bits.
  CalibrationMethod method;
  std::map<std::string, Encoding> encodings;  // For tensors whose encoding is given, not calibrated.
  QuantizeScope scope = QuantizeScope::top_level;
};

struct QuantizedModel {
  Graph graph;
  Deployment deployment;
  Notes notes;
};

// Places a float model on the profile's device, calibrates it, and rewrites it in QDQ form.
QuantizedModel quantize_model(const Graph& reference, const SampleStream& calibration, const QuantizeOptions& options,
                              Progress& progress);

}  // namespace layerscope
