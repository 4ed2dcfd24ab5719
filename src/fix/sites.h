#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "fix/edit.h"
#include "model/cost.h"
#include "model/network.h"
#include "model/operators.h"

namespace layerscope {

// A QuantizeLinear and the DequantizeLinear nodes that read it, or the like made of float16 Casts.
struct Rounding {
  std::string encoder;  // The target's nodes.
  std::vector<std::string> decoders;
  std::string codes;                  // The encoder's result.
  std::optional<std::string> tensor;  // The reference's name for it, if it is paired.
  // Those of a Relu or Clip that the quantizer removed because the encoding's range does its work.
  std::optional<Bounds> implied_bounds;
};

// An activation, with the roundings that must share its encoding because only its elements are moved between them.
struct ActivationSite {
  std::vector<Rounding> roundings;
  std::optional<Encoding> read_back;  // Set where the file decodes the codes differently than it encodes them.
  std::optional<Bounds> bounds;       // Values beyond these do not occur, or do not matter.
  // What the rest of the file takes the encoding to be, where that differs: a reader's bias scale says so.
  std::vector<Encoding> implied_encodings;
  bool decodes_to_half = false;
  std::string maker;               // The target's node that computes it; empty for an input.
  std::vector<NodeInput> readers;  // Of the decoded values, through nodes that only move them.
  std::vector<size_t> joined;      // The sites that a Concat puts on one grid with this one.
};

// A constant operand, with the bias of its node. Tensors are float32, in the target's layout.
struct WeightSite {
  NodeInput input;
  Node reader;  // That node, for what its operator and attributes say of the layout.
  Tensor expected;
  Tensor actual;
  std::optional<Tensor> expected_bias;
  std::optional<Tensor> actual_bias;
  bool takes_bias = false;  // One for each channel, even if it has none yet.
  bool is_laid_out = true;  // As its encoding is: nothing moves the values after they are decoded.
  bool is_packed = false;   // In a MatMulNBits.
};

// A place where the model rounds, and that can be changed.
struct Site {
  std::string tensor;  // The reference's name, or else the target's.
  std::string node;    // The reference's node that begins its layer.
  std::string layer;   // The reference's tensor that ends its layer.
  Encoding encoding;   // float32 once its rounding is gone.
  int64_t elements = 0;
  std::optional<ActivationSite> activation;  // One of these two is set.
  std::optional<WeightSite> weight;
  std::vector<size_t> products;  // Those that it is an operand of.
  std::optional<Edit> made;      // A settled edit, which the fields above show and the model's graphs do not.

  Precision precision() const;
};

// A node with MACs.
struct Product {
  std::string target_node;
  NodeCost cost;
  std::optional<size_t> input;  // Sites.
  std::optional<size_t> weights;
  Precision fixed_input = Precision::float32;  // Of an operand that is no site.
  Precision fixed_weights = Precision::float32;
  // For a bias that is held in steps of the input's scale times the weights': its values, the weights' encoding, and
  // the input's scale that this implies.
  std::optional<Tensor> bias;
  std::optional<Encoding> weight_encoding;
  double bias_input_scale = 0;
};

// A model in QDQ form, and what can be changed in it.
struct EditableModel {
  Graph graph;
  Graph folded;  // The same with its constants folded and unpacked, which loads and runs faster.
  std::shared_ptr<const ValueInfos> values;
  std::vector<Site> sites;
  std::vector<Product> products;
  Scales scales = Scales::asymmetric;             // The style that all of its activations' encodings have.
  std::map<std::string, std::string> node_names;  // The reference's node for each of the target's that has one.
  std::vector<int64_t> added_steps;               // For each multiplication that a repair added, its elements.
  bool is_restructured = false;                   // A repair changed the float arithmetic between the roundings.

  const std::string& in_reference(const std::string& node) const;
  // Empty where it is not known.
  Shape shape_of(const std::string& tensor) const;
};

// `reference` has its constants folded. `values` are the target's.
EditableModel find_sites(const Graph& reference, const Graph& target, const ValueInfos& values,
                         const Alignment& alignment, const std::vector<WeightPair>& weights);

// The site of each encoder and decoder, and of each node's rounded constants.
struct SiteIndex {
  explicit SiteIndex(const EditableModel& model);
  std::optional<size_t> of(const Node* conversion) const;
  std::optional<size_t> of(const NodeInput& input) const;

 private:
  std::unordered_map<std::string, size_t> conversions_;
  std::map<NodeInput, size_t> weights_;
};

// True for a node that only rounds values, or changes how they are held.
bool converts(const Node* node);
Precision precision_of(const std::optional<Encoding>& encoding);
// Equal, but for float32's rounding.
bool same_scale(double a, double b);

}  // namespace layerscope
