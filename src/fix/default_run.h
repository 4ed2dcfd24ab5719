#pragma once

// The model as a user runs it: in ONNX Runtime on this CPU, with its default optimisations.

#include <optional>
#include <string>

#include "fix/accuracy.h"
#include "fix/edits.h"

namespace layerscope {

struct DefaultRun {
  DefaultRun(const Graph& graph, const Judge& judge);

  std::optional<Session> session;
  std::optional<Accuracy> accuracy;  // Both are empty if it does not run.
  std::string failure;
};

// The second's time as a percentage of the first's, on a few of the samples. Empty unless both run.
Figure time_beside(const DefaultRun& first, const DefaultRun& second, const SampleStream& samples);

// The edits, with 7 bits for the signed 8-bit weights of products, on which some CPUs' kernels saturate.
Edits with_seven_bit_weights(const EditableModel& model, Edits edits);

}  // namespace layerscope
