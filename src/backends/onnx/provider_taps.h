#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace layerscope {

// Reads a model's tensors from a provider without changing its arithmetic. A provider runs an operator in integers only
// while nothing looks between it and its DequantizeLinear and QuantizeLinear nodes. So it is asked for the codes, and
// the tensors inside such groups are worked out from those on the CPU.
class ProviderTaps {
 public:
  // `exact` is the model in exact form, and `tensors` are its.
  ProviderTaps(const Graph& model, const Graph& exact, const std::vector<std::string>& tensors,
               const Provider& provider);

  TensorMap run(const TensorMap& inputs, const std::string& sample) const;

 private:
  std::optional<Session> on_provider_;
  std::optional<Session> on_cpu_;
};

}  // namespace layerscope
