#pragma once

#include <string>

#include "model/graph.h"

namespace layerscope {

// The attribute of an If that holds a branch.
inline const char* branch_attribute(bool condition) { return condition ? "then_branch" : "else_branch"; }
std::shared_ptr<const Graph> branch_of(const Node& node, bool condition);

// True for an If whose branches can be put in its place.
bool can_inline(const Node& node);
// Replaces such a node by the nodes of the branch for `condition`. Its outputs keep their names, and so does all inside
// the branch whose name is free.
void inline_branch(Graph& graph, const std::string& node, bool condition);

}  // namespace layerscope
