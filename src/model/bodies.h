#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "model/graph.h"

// The bodies of If, Loop and Scan nodes as models of their own, which one pass through the body runs once.
namespace layerscope {

struct BodyPlace {
  std::string node;  // Its id, `Node::name`.
  std::string attribute;
};

// Those of the top level.
std::vector<BodyPlace> bodies_in(const Graph& model);
const Graph& body_at(const Graph& model, const BodyPlace& place);

// It has the constants that it reads from outside. Its inputs are those of the body's own that it needs, and then the
// other tensors that it reads from outside, without types. Where `known` lists tensors, it computes the others from
// those. Its outputs are in the body's order, and one that appends to a sequence gives what it appends.
Graph body_as_model(const Graph& model, const BodyPlace& place, const std::vector<std::string>* known = nullptr);

// Puts an edited form of that model in the body's place.
void replace_body(Graph& model, const BodyPlace& place, Graph edited);

// Everywhere in a graph. Inputs that get the same name become one.
void rename_tensors(Graph& graph, const std::unordered_map<std::string, std::string>& renamed);

}  // namespace layerscope
