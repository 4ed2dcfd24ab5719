#pragma once

// What a device's documentation sets limits on, read off a node. docs/simulation.md lists the facts.

#include <string>
#include <vector>

#include "model/view.h"

namespace layerscope {

std::vector<std::string> node_fact_names();
// Numbers, words, or sizes such as "3x3". None where the fact does not apply, or is not known.
std::vector<std::string> node_fact(const std::string& name, const Node& node, const ModelView& model);

}  // namespace layerscope
