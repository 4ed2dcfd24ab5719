#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/notes.h"
#include "tensor/tensor.h"

namespace layerscope {

struct Graph;

// In the name of a tensor or node that the user's file does not have.
inline constexpr const char* synthetic_mark = "#exact";

// A part of the file that layerscope does not look into, kept as ONNX serialised it.
struct Serialized {
  std::string bytes;
  bool operator==(const Serialized&) const = default;
};

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Tensor, std::shared_ptr<const Graph>, Serialized>;

struct Node {
  std::string name;  // Its id: unique in its graph, and kept through edits.
  std::string op;
  std::vector<std::string> inputs;  // "" is an omitted input or output.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string domain;                       // "" is ONNX's own.
  std::optional<std::string> name_in_file;  // Set where the file's name was empty or repeated.

  template <typename T>
  const T* find(const std::string& attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
  template <typename T>
  T get(const std::string& attribute, const T& fallback) const {
    const T* value = find<T>(attribute);
    return value != nullptr ? *value : fallback;
  }
  // "" where the node has no such input.
  const std::string& input(size_t index) const;
  // The name as the file spells it.
  const std::string& label() const { return name_in_file ? *name_in_file : name; }
};

struct ValueInfo {
  std::string name;
  DType dtype = DType::undefined;
  std::optional<Shape> shape;
  std::vector<std::string> dim_names;    // Empty, or one for each axis.
  std::optional<Serialized> other_type;  // For a sequence, a map or an optional.
};

using ValueInfos = std::map<std::string, ValueInfo>;

// A model as it was before some of its Ifs were replaced by a branch.
struct Branching {
  std::shared_ptr<const Graph> whole;
  std::vector<std::pair<std::string, bool>> choices;  // Each If and its condition, in the order of replacing.
};

// An ONNX model, or a body inside one. Copies are cheap, as they share their constants' elements.
struct Graph {
  std::string name;
  std::vector<Node> nodes;        // In topological order.
  std::vector<ValueInfo> inputs;  // Only those that must be fed.
  std::vector<ValueInfo> outputs;
  TensorMap constants;                      // The initializers. Constant nodes stay nodes; see fold_constants.
  std::vector<ValueInfo> constant_inputs;   // Initializers that the file also lists as inputs.
  std::vector<Serialized> other_constants;  // Sparse initializers.
  std::vector<std::string> other_constant_names;

  // Of the model; unused in a body.
  int64_t ir_version = 10;
  std::map<std::string, int64_t> opsets;  // By domain.
  std::vector<Serialized> functions;
  std::map<std::string, std::string> own_state;  // Inputs that the model feeds itself, and the outputs that do so.
  std::map<std::string, std::string> metadata;   // For applications: class names, strides and the like.
  std::optional<Serialized> description;         // The model's domain, version and documentation.
  std::string origin;                            // The file's path, for messages.
  std::string sha256;                            // Of the file.
  std::vector<std::string> weight_files;         // The paths of those beside it.
  Notes notes;                                   // What loading had to change.
  std::optional<Branching> branching;
  // By node: the attributes that trade accuracy for speed, which the exact form leaves out.
  std::map<std::string, std::map<std::string, Attribute>> inexact_attributes;

  int64_t opset() const;
  const ValueInfo* find_input(const std::string& tensor) const;
  bool is_output(const std::string& tensor) const;
  const Tensor* find_constant(const std::string& tensor) const;
};

}  // namespace layerscope
