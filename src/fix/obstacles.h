#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/graph.h"
#include "result/finding.h"

// Why no change of precision can reach a goal, in words for the verdict.
namespace layerscope {

// `from_device`: the findings are about a device, and the model only simulates its encodings.
std::optional<std::string> obstacle_in_findings(const std::vector<Finding>& findings, bool from_device);

// For a model that misses the goal with every site in float. `figure` is its accuracy.
std::string obstacle_beyond_sites(const Graph& all_float, const std::string& figure);

bool is_kernel_fault(const Finding& finding);

}  // namespace layerscope
