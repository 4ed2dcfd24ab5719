#pragma once

#include "runtime/session.h"

struct OrtEnv;
struct OrtSessionOptions;

namespace layerscope {

// Loads a plug-in provider's library, once for the process, and puts its devices ahead of the CPU.
void append_provider(OrtEnv* environment, OrtSessionOptions* options, const Provider& provider);

// Makes a library's custom operators known to every later session of this process.
void load_custom_operators(const Path& library);
void append_custom_operators(OrtSessionOptions* options);

// Nodes of the optimised graph that run as one unit.
struct NodeGroup {
  bool on_cpu = true;
  std::vector<std::string> nodes;
};

// How the provider and the CPU share the optimised, untapped graph.
std::vector<NodeGroup> deployed_node_groups(const Graph& graph, const Provider& provider);

}  // namespace layerscope
