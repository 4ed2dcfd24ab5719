#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "model/graph.h"

namespace layerscope {

using NameSet = std::unordered_set<std::string>;

// Every tensor that a node reads: its inputs, and what its bodies take from outside.
std::vector<std::string> tensors_read(const Node& node);
// The nodes inside a node's If, Loop or Scan bodies, at any depth.
size_t nested_node_count(const Node& node);

// The graphs inside an If, Loop or Scan.
std::vector<const Graph*> bodies_of(const Node& node);

// Who makes and who reads each tensor. Valid until the graph's nodes change.
class Topology {
 public:
  explicit Topology(const Graph& graph);

  const Node* producer(const std::string& tensor) const;
  // Each reader once, in graph order.
  const std::vector<const Node*>& consumers(const std::string& tensor) const;
  // The one reader of a tensor that is not a graph output, if there is just one.
  const Node* sole_consumer(const std::string& tensor) const;
  // True if the value does not depend on the graph's inputs.
  bool is_constant(const std::string& tensor) const { return constant_.contains(tensor); }
  size_t position(const Node& node) const { return static_cast<size_t>(&node - graph_->nodes.data()); }

 private:
  const Graph* graph_;
  std::unordered_map<std::string, const Node*> producers_;
  std::unordered_map<std::string, std::vector<const Node*>> consumers_;
  NameSet constant_;
  NameSet outputs_;
};

// True if the node's outputs do not depend on the graph's inputs.
bool makes_constants(const Node& node, const Topology& topology);

// Restores topological order, moving as few nodes as it can. Fails on a cycle.
void sort_nodes(Graph& graph);
// Drops the nodes, constants and inputs that no output needs.
void prune(Graph& graph);
// The same for a model that callers feed by its inputs, needed or not.
void prune_keeping_inputs(Graph& graph);
// The part of `graph` that computes `outputs` from `inputs` (any tensors), its constants and its own inputs.
Graph extract(const Graph& graph, const std::vector<ValueInfo>& inputs, const std::vector<std::string>& outputs);
// Makes a node read other tensors, inside its bodies too.
void rename_reads(Node& node, const std::unordered_map<std::string, std::string>& renamed);

// Hands out names that no tensor or node of a graph has yet.
class NameMaker {
 public:
  explicit NameMaker(const Graph& graph);
  std::string fresh(const std::string& wanted);

 private:
  void reserve(const Graph& graph);
  NameSet taken_;
};

}  // namespace layerscope
