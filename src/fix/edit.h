#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "quantize/encodings.h"

namespace layerscope {

// What one site becomes.
struct Edit {
  std::string kind;  // One of change_kind.
  Precision precision = Precision::int8;
  // Unless the site becomes float. Weights without one get theirs by `rule`.
  std::optional<Encoding> encoding;
  WeightRule rule;
  // Weights that are rounded already, and their bias. Otherwise both are made anew from the reference's.
  std::optional<Tensor> values;
  std::optional<Tensor> bias;
};

// By the site's index.
using Edits = std::map<size_t, Edit>;

}  // namespace layerscope
