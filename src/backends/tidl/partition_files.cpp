#include "backends/tidl/partition_files.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

// Removes and returns what comes before `marker`, and removes the marker too.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view before = text.substr(0, at);
  text.remove_prefix(at + marker.size());
  return trim(before);
}

// "<count> <ids>", or "0 <tensor>" at the graph's edge.
struct Neighbours {
  std::vector<int64_t> nodes;
  std::string tensor;
};

std::optional<Neighbours> parse_neighbours(std::string_view field, int64_t node_count) {
  const std::vector<std::string_view> words = split_words(field);
  const std::optional<int64_t> count = words.empty() ? std::nullopt : parse_int(words[0]);
  if (!count) return std::nullopt;
  Neighbours neighbours;
  if (*count == 0) {
    neighbours.tensor = trim(field.substr(words[0].size()));
    return neighbours;
  }
  for (size_t i = 1; i < words.size(); ++i) {
    const std::optional<int64_t> id = parse_int(words[i]);
    if (!id || *id < 0 || *id >= node_count) return std::nullopt;
    neighbours.nodes.push_back(*id);
  }
  return neighbours;
}

// Drops the importer's references to its own source code, and to the node.
std::string tidy_remark(std::string_view remark) {
  for (const std::string_view marker : {" -- [tidl_", " --  file info", " -- file info", ",  Node name -"}) {
    remark = remark.substr(0, remark.find(marker));
  }
  return std::string(trim(remark));
}

std::optional<ListedNode> parse_node_line(std::string_view line, int64_t index, int64_t node_count) {
  const auto head = take_until(line, " outputAdjNodes ");
  const auto consumers = take_until(line, " inputAdjNodes ");
  if (!head || !consumers) return std::nullopt;
  auto producers = take_until(line, " additionalOutput ");
  const auto more_outputs = take_until(line, " diagInfo");
  if (!producers) producers = more_outputs.value_or(trim(std::exchange(line, {})));

  // Names are not quoted and may hold spaces, so the operator is the last word.
  const size_t name_start = head->find(' ');
  const size_t op_start = head->rfind(' ');
  if (name_start == op_start || parse_int(head->substr(0, name_start)) != index) return std::nullopt;
  const auto after = parse_neighbours(*consumers, node_count);
  const auto before = parse_neighbours(*producers, node_count);
  if (!after || !before) return std::nullopt;

  ListedNode node{.name = std::string(trim(head->substr(name_start, op_start - name_start))),
                  .op = std::string(head->substr(op_start + 1)),
                  .producers = before->nodes,
                  .graph_input = before->tensor,
                  .remark = tidy_remark(line)};
  if (!after->tensor.empty()) node.graph_outputs.push_back(after->tensor);
  if (more_outputs && more_outputs != producers) {
    const std::vector<std::string_view> words = split_words(*more_outputs);
    for (size_t i = 1; i < words.size(); ++i) node.graph_outputs.emplace_back(words[i]);
  }
  return node;
}

}  // namespace

std::vector<std::vector<int64_t>> parse_allowed_nodes(std::string_view text, const std::string& origin) {
  const std::vector<std::string_view> words = split_words(text);
  size_t next = 0;
  const auto read = [&](const char* what) {
    if (next == words.size()) fail("{}: found the end of the file, expected {}; compile the model again", origin, what);
    const std::optional<int64_t> number = parse_int(words[next]);
    if (!number || *number < 0) fail("{}: found '{}', expected {}", origin, printable(words[next].substr(0, 40)), what);
    ++next;
    return *number;
  };
  std::vector<std::vector<int64_t>> subgraphs;
  for (int64_t left = read("the number of subgraphs"); left > 0; --left) {
    std::vector<int64_t>& nodes = subgraphs.emplace_back();
    for (int64_t count = read("a subgraph's number of nodes"); count > 0; --count)
      nodes.push_back(read("a node index"));
  }
  if (next != words.size()) {
    fail("{}: found {} after the last subgraph, expected none", origin, count_of(words.size() - next, "more value"));
  }
  return subgraphs;
}

PartitionMetadata parse_partition_metadata(std::string_view text, const std::string& origin) {
  PartitionMetadata metadata;
  std::map<int64_t, std::string> names;
  for (std::string_view value : split_lines(text)) {
    // Values may hold ':' and '=' themselves.
    std::string_view key = take_until(value, "=").value_or("");
    if (key == "numGraphNodes") metadata.node_count = parse_int(value);
    const std::optional<int64_t> subgraph = parse_int(take_until(key, ":").value_or(""));
    if (subgraph && key == "subGraphName") names[*subgraph] = trim(value);
  }
  for (const auto& [subgraph, name] : names) {
    if (std::cmp_not_equal(subgraph, metadata.subgraph_names.size())) {
      fail("{}: found the name of subgraph {}, expected that of {}", origin, subgraph, metadata.subgraph_names.size());
    }
    metadata.subgraph_names.push_back(name);
  }
  return metadata;
}

std::vector<ListedNode> parse_node_list(std::string_view text, const std::string& origin) {
  const std::vector<std::string_view> lines = split_lines(trim(text));
  const std::optional<int64_t> count = lines.empty() ? std::nullopt : parse_int(lines[0]);
  if (!count) fail("{}: expected the number of nodes on the first line", origin);
  std::vector<ListedNode> nodes;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::string_view line = trim(lines[i]);
    if (line.find(" outputAdjNodes ") == std::string_view::npos) {
      // A long remark runs over several lines.
      if (!nodes.empty() && !line.empty()) nodes.back().remark += " " + tidy_remark(line);
      continue;
    }
    std::optional<ListedNode> node = parse_node_line(line, std::ssize(nodes), *count);
    if (!node)
      fail("{}: found '{}', expected the line of node {}", origin, printable(line.substr(0, 80)), nodes.size());
    nodes.push_back(std::move(*node));
  }
  if (std::ssize(nodes) != *count) fail("{}: found {}, expected {}", origin, count_of(nodes.size(), "node"), *count);
  return nodes;
}

}  // namespace layerscope::tidl
