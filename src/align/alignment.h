#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <functional>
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

// A converter may hold gain * value + offset in place of a tensor, and undo that in the layers that read it.
struct Rescaling {
  int64_t axis = 0;
  std::vector<double> gain;    // One for each entry along the axis, or one for all.
  std::vector<double> offset;  // Likewise.
  LAYERSCOPE_FIELDS(axis, gain, offset);

  Rescaling inverse() const;
  bool shifts() const;
};
// As float32. Without a rescaling, or without its channels, the tensor stays as it is.
Tensor rescaled(const Tensor& tensor, const std::optional<Rescaling>& rescaling);

// A second dump of a tensor: the rounded one, which the next layers read.
struct RoundedCopy {
  std::string target;
  Reading reading;
  LAYERSCOPE_FIELDS(target, reading);
};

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
  std::optional<std::string> named_after;  // Another tensor of the reference, if the dump bears its name.
  std::optional<RoundedCopy> rounded;
  std::optional<Rescaling> rescaling;  // The reference's values are compared through it.
  Figure confidence;
  std::vector<std::string> inferences;
  std::vector<Flag> flags;  // Added to the row's flags.
  LAYERSCOPE_FIELDS(reference, target, paired_by, reading, encoding, read_back, unrounded, confidence, inferences,
                    flags, named_after, rounded, rescaling);
};

// Why a reference tensor has no partner.
struct Absence {
  Status status = Status::unpaired;
  std::string reason;
  LAYERSCOPE_FIELDS(status, reason);
};

// How a weight of the target stands to the expected one.
enum class Relation {
  rounded,    // To the nearest code, or not at all.
  adapted,    // To either neighbour, as adaptive rounding chooses.
  moved,      // A bias, in a model whose biases were corrected.
  retrained,  // Near, in a model whose weights were trained further.
  wrong,
};

// A constant operand, and the target's version of it. Both tensors are float32 in the layout of the reference's node,
// and `expected` has been through the converter's rewrites.
struct WeightPair {
  std::string reference;  // Empty for a bias that only folding creates.
  std::string target;
  std::string node;                 // The reference's node, by its unique name.
  size_t slot = 0;                  // Which input of that node.
  std::string tensor;               // The reference's tensor at which the layer is paired.
  std::vector<std::string> folded;  // The later nodes (BatchNorm, Mul, Add) folded into `expected`.
  Tensor expected;
  std::function<Tensor()> actual;  // Dequantized, perhaps anew at each call: all at once may not fit in memory.
  std::optional<Encoding> encoding;
  Relation relation = Relation::rounded;
  bool rescaled = false;  // Through gains that were fitted, so `expected` is not exact.
  std::optional<Encoding>
      input_encoding;  // How the target rounds the layer's input after smoothing it, for the reference's values.
  const char* rewrite = nullptr;  // Its kind, where only the weights show it.
  // Takes values like `actual` back through the rewrites, for the reference's node to use.
  std::function<Tensor(const Tensor&)> to_reference = [](const Tensor& values) { return values; };

  // Its decoded values, and one variant of them.
  size_t working_bytes() const { return 2 * expected.bytes().size(); }
  const std::string& name() const { return reference.empty() ? target : reference; }
  // `values` in the layout of the target's constant `stored`; empty if that is not this weight.
  std::optional<Tensor> laid_out_like(const Tensor& stored, const Tensor& values) const;
};

struct Alignment {
  std::vector<Pair> pairs;                // Inputs first, then in the reference's graph order.
  std::map<std::string, Absence> absent;  // Other tensors of the reference; any not listed is simply unpaired.
  std::vector<std::string> unpaired_targets;
  Notes notes;
  // For a graph: the target's node for each of the reference's, by unique names.
  std::map<std::string, std::string> nodes;
  std::vector<std::string>
      reordered;  // Results of pointwise steps that the target does before or after a reshape instead.
  LAYERSCOPE_FIELDS(pairs, absent, unpaired_targets, notes, nodes, reordered);
};

// A few samples, run through both sides with every tensor tapped.
struct Probe {
  std::vector<TensorMap> reference;  // With the inputs; without constants.
  std::vector<TensorMap> target;     // As `Target::run` returns them.
  TensorMap target_constants;        // See TargetInfo::computed_constants.
};

// The user's own pairs: reference name to target name. An empty target leaves the tensor unpaired.
using PairOverrides = std::map<std::string, std::string>;

// Calls `visit` with each pair's place, on as many threads as memory allows for its decoded values.
void for_each_weight(const std::vector<WeightPair>& weights, const std::function<void(size_t)>& visit);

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
