#pragma once

#include "backends/tidl/artifacts.h"
#include "base/notes.h"
#include "target/target.h"

namespace layerscope::tidl {

// The model that was compiled, with each node's placement.
struct SourceGraph {
  std::vector<SourceNode> nodes;
  bool is_shown = true;  // Its names are those of the result's graph.
  Notes notes;
};

// The reference where there is one and the artifacts fit it; otherwise the artifacts' own record.
SourceGraph place_nodes(const Artifacts& artifacts, const DeploymentRequest& request);

}  // namespace layerscope::tidl
