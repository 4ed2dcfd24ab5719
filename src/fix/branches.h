#pragma once

// `fix` works on a model whose steady Ifs are replaced by a branch. What it saves has them all again.

#include <optional>

#include "model/topology.h"

namespace layerscope {

// Puts the edited nodes back into their branches; the others are as they were. Empty if nodes have been merged across
// a branch's border.
std::optional<Graph> with_all_branches(Graph edited);

// The tensors that the branches not taken, or the conditions, depend on. Their values must stay as they are.
NameSet read_by_other_branches(const Graph& inlined);

}  // namespace layerscope
