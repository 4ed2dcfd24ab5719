#pragma once

// The files in which TI's ONNX Runtime records how it split a model. `origin` names the file in messages.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope::tidl {

// allowedNode.txt: for each subgraph, the indices of its ONNX nodes.
std::vector<std::vector<int64_t>> parse_allowed_nodes(std::string_view text, const std::string& origin);

// onnxrtMetaData.txt.
struct PartitionMetadata {
  std::optional<int64_t> node_count;
  std::vector<std::string> subgraph_names;  // The prefixes of each subgraph's files.
};
PartitionMetadata parse_partition_metadata(std::string_view text, const std::string& origin);

// One line of graphvizInfo.txt.
struct ListedNode {
  std::string name;
  std::string op;
  std::vector<int64_t> producers;          // Node indices.
  std::string graph_input;                 // Set where it has no producers.
  std::vector<std::string> graph_outputs;  // The model's outputs that it makes.
  std::string remark;                      // What the importer said of it; not a record of its placement.
};
std::vector<ListedNode> parse_node_list(std::string_view text, const std::string& origin);

}  // namespace layerscope::tidl
