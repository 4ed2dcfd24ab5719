#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "tensor/sample.h"

namespace layerscope {

struct SampleOptions {
  std::vector<std::string> inputs;  // Each "PATH" or "NAME=PATH".
  std::optional<int64_t> limit;
  std::optional<int64_t> random;
  int64_t seed = 0;
  std::vector<std::string> dims;   // Each "NAME=N".
  std::vector<std::string> state;  // Each "OUTPUT=INPUT".
  LAYERSCOPE_FIELDS(inputs, limit, random, seed, dims, state);
};

// Every sample is checked against the model's inputs as it is loaded. Fails if the options name no data.
std::shared_ptr<const SampleSource> open_samples(const Graph& model, const SampleOptions& options);
// `options.state`, checked against the model.
std::vector<StateLink> state_links(const Graph& model, const SampleOptions& options);

}  // namespace layerscope
