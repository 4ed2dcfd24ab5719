#pragma once

#include <optional>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "hardware/profile.h"
#include "model/operators.h"

namespace layerscope {

// A QuantizeLinear and the DequantizeLinear nodes that read it, or the like made of float16 Casts.
struct Rounding {
  std::string encoder;  // The target's nodes.
  std::vector<std::string> decoders;
  std::optional<std::string> tensor;  // The reference's name for it, if it is paired.
  // Those of a Relu or Clip that the quantizer removed because the encoding's range does its work.
  std::optional<Bounds> implied_bounds;
};

// An activation, with the roundings that must share its encoding because only its elements are moved between them.
struct ActivationSite {
  std::vector<Rounding> roundings;
  std::optional<Encoding> read_back;  // Set where the file decodes the codes differently than it encodes them.
  std::optional<Bounds> bounds;       // Values beyond these do not matter.
  // What the rest of the file takes the encoding to be, where that differs: a reader's bias scale says so.
  std::vector<Encoding> implied_encodings;
};

// A constant operand, with the bias of its node. Tensors are float32, in the target's layout.
struct WeightSite {
  std::string target_node;
  size_t slot = 0;
  Tensor expected;
  Tensor actual;
  std::optional<Tensor> expected_bias;
  std::optional<Tensor> actual_bias;
};

// A place where the model rounds, and that can be changed.
struct Site {
  std::string tensor;  // The reference's name, or else the target's.
  std::string node;    // The reference's node that begins its layer.
  std::string layer;   // The reference's tensor that ends its layer.
  Encoding encoding;
  int64_t elements = 0;
  std::optional<ActivationSite> activation;  // One of these two is set.
  std::optional<WeightSite> weight;
};

struct Operand {
  std::optional<size_t> site;
  Precision precision = Precision::float32;  // As the model has it.
};

// A node with MACs.
struct Product {
  std::string target_node;
  std::string node;  // The reference's.
  double macs = 0;
  Operand input;
  Operand weights;
  // For a bias that is held in steps of the input's scale times the weights': its values, the weights' encoding, and
  // the input's scale that this implies.
  std::optional<Tensor> bias;
  std::optional<Encoding> weight_encoding;
  double bias_input_scale = 0;
};

// A model in QDQ form, and what can be changed in it.
struct EditableModel {
  Graph graph;
  Graph folded;  // The same with its constants folded, which loads and runs faster.
  std::vector<Site> sites;
  std::vector<Product> products;
  Scales scales = Scales::asymmetric;  // The style that all of its activations' encodings have.
};

// `reference` has its constants folded. `values` are the target's.
EditableModel find_sites(const Graph& reference, const Graph& target, const ValueInfos& values,
                         const Alignment& alignment, const std::vector<WeightPair>& weights);

Precision precision_of(const std::optional<Encoding>& encoding);
// Equal, but for float32's rounding.
bool same_scale(double a, double b);

}  // namespace layerscope
