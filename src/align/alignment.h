#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "target/target.h"

namespace layerscope {

// How to turn what a target returns into real values in the reference's layout. The steps apply in this order.
struct Reading {
  std::optional<DType> reinterpret;   // The true type of untyped bytes.
  std::optional<Shape> stored_shape;  // With any padding; -1 for one size that follows from the element count.
  std::optional<Shape> valid_shape;
  std::optional<Permutation> permutation;
  std::optional<Encoding> decoding;  // For integer codes, along the reference's axes.
  bool reshape = false;              // Take the reference's shape, if the element counts agree.
  LAYERSCOPE_FIELDS(reinterpret, stored_shape, valid_shape, permutation, decoding, reshape);
};

// A value that does not fit the reading comes back in a shape other than `reference_shape`, never cropped.
Tensor apply_reading(const Reading& reading, const Tensor& stored, const Shape& reference_shape);

// One reference tensor and its partner.
struct Pair {
  std::string reference;
  std::string target;
  PairedBy paired_by = PairedBy::structure;
  Reading reading;
  // How the target rounds this tensor, along the reference's axes; empty if it stays float32 or that is unknown.
  std::optional<Encoding> encoding;
  // For a graph: how the codes are read back, if the file decodes them differently than it encodes them.
  std::optional<Encoding> read_back;
  // For a graph: the target's tensor just before the rounding. The same reading applies, without its decoding.
  std::optional<std::string> unrounded;
  Figure confidence;
  std::vector<std::string> inferences;
  std::vector<Flag> flags;  // Added to the row's flags.
  LAYERSCOPE_FIELDS(reference, target, paired_by, reading, encoding, read_back, unrounded, confidence, inferences,
                    flags);
};

// Why a reference tensor has no partner.
struct Absence {
  Status status = Status::unpaired;
  std::string reason;
  LAYERSCOPE_FIELDS(status, reason);
};

// A constant operand, and the target's version of it. Both tensors are float32 in the layout of the reference's node.
struct WeightPair {
  std::string reference;  // Empty for a bias that only folding creates.
  std::string target;
  std::string node;                 // The reference's node, by its unique name.
  size_t slot = 0;                  // Which input of that node.
  std::string tensor;               // The reference's tensor at which the layer is paired.
  std::vector<std::string> folded;  // The later nodes (BatchNorm, Mul, Add) folded into `expected`.
  Tensor expected;
  Tensor actual;  // Dequantized.
  std::optional<Encoding> encoding;
};

struct Alignment {
  std::vector<Pair> pairs;                // Inputs first, then in the reference's graph order.
  std::map<std::string, Absence> absent;  // Other tensors of the reference; any not listed is simply unpaired.
  std::vector<std::string> unpaired_targets;
  Notes notes;
  // For a graph: the target's node for each of the reference's, by unique names.
  std::map<std::string, std::string> nodes;
  LAYERSCOPE_FIELDS(pairs, absent, unpaired_targets, notes, nodes);
};

// A few samples, run through both sides with every tensor tapped.
struct Probe {
  std::vector<TensorMap> reference;  // With the inputs; without constants.
  std::vector<TensorMap> target;     // As `Target::run` returns them.
  TensorMap target_constants;        // See TargetInfo::computed_constants.
};

// The user's own pairs: reference name to target name. An empty target leaves the tensor unpaired.
using PairOverrides = std::map<std::string, std::string>;

// For a target with a graph.
Alignment align_by_structure(const Graph& reference, const Graph& target, const Probe& probe,
                             const PairOverrides& overrides);
std::vector<WeightPair> pair_weights(const Graph& reference, const Graph& target, const Alignment& alignment,
                                     const TensorMap& target_constants = {});

// The dumps with the encodings that an earlier stage's `model` gives them, and its pairs as aliases; without its
// weights.
std::vector<TargetTensor> described_by_model(const std::vector<TargetTensor>& dumps, const TensorMap& sample,
                                             const TargetInfo& model, const Alignment& alignment, Notes& notes);
// For a target that only lists its tensors: by names, sizes, order and values. Lives in align/evidence/.
Alignment align_by_evidence(const Graph& reference, const std::vector<TargetTensor>& tensors, const Probe& probe,
                            const PairOverrides& overrides);

}  // namespace layerscope
