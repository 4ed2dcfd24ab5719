#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backends/qualcomm/network.h"
#include "base/io.h"
#include "model/graph.h"
#include "tensor/sample.h"

namespace layerscope::qualcomm {

struct ListedInput {
  std::string name;  // Empty where the list goes by order.
  std::string path;
};

struct ListedSample {
  size_t line = 0;  // From 1.
  std::vector<ListedInput> inputs;
};

// The input list of snpe-net-run and qnn-net-run, without the lines that choose outputs.
std::vector<ListedSample> parse_input_list(std::string_view text);

// The listed raw files, which are in the converted model's layout, as samples of the reference.
std::shared_ptr<const SampleSource> open_input_list(const Path& list, const Graph& reference, const Network& network);

}  // namespace layerscope::qualcomm
