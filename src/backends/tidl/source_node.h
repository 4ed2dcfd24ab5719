#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace layerscope::tidl {

// A node of the model before TI's importer saw it, and where the compiler put it.
struct SourceNode {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // Tensors, without the constants.
  std::vector<std::string> outputs;
  bool placed = true;               // False for a node that the artifacts do not mention.
  std::optional<int64_t> subgraph;  // Empty on the CPU.
  std::string remark;
  std::optional<Shape> shape;  // Of its first output.
  std::optional<int64_t> macs;
  std::optional<int64_t> parameters;
};

}  // namespace layerscope::tidl
