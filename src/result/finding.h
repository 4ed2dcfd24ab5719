#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stats/figures.h"

namespace layerscope {

// Kept as text, so that results of later versions with more causes still load.
namespace cause {
inline constexpr const char* input = "input";
inline constexpr const char* clipping = "clipping";
inline constexpr const char* resolution = "resolution";
inline constexpr const char* weights = "weights";
inline constexpr const char* overflow = "overflow";
inline constexpr const char* mismatch = "mismatch";
inline constexpr const char* runtime = "runtime";
inline constexpr const char* accumulation = "accumulation";
inline constexpr const char* unknown = "unknown";
}  // namespace cause

// The form that an error takes, where the evidence shows one.
namespace pattern {
inline constexpr const char* gain = "gain";  // Perhaps with an offset.
inline constexpr const char* offset = "offset";
inline constexpr const char* channel_gain = "channel_gain";  // Each channel has a gain or an offset of its own.
inline constexpr const char* channel_order = "channel_order";
inline constexpr const char* shift = "shift";
inline constexpr const char* constant = "constant";
inline constexpr const char* wrong_step = "wrong_step";      // Rounded more coarsely than the encoding declares.
inline constexpr const char* wrong_weight = "wrong_weight";  // `weight` is not a rounding of the reference's.
inline constexpr const char* wrong_operand = "wrong_operand";
inline constexpr const char* missing_relu = "missing_relu";
inline constexpr const char* wide_range = "wide_range";  // The values use a small part of the encoding's range.
inline constexpr const char* outliers = "outliers";
inline constexpr const char* slice = "slice";
inline constexpr const char* mask = "mask";
inline constexpr const char* non_finite = "non_finite";
inline constexpr const char* float16 = "float16";
inline constexpr const char* wraparound = "wraparound";
inline constexpr const char* bias = "bias";
inline constexpr const char* index = "index";
inline constexpr const char* size = "size";
inline constexpr const char* calibration = "calibration";      // The inputs do not fit their encoding.
inline constexpr const char* preprocessing = "preprocessing";  // The target was fed other inputs.
inline constexpr const char* colour_format = "colour_format";  // They lost colour on the way, as in NV12.
inline constexpr const char* spread = "spread";                // Over many tensors.
inline constexpr const char* retrained = "retrained";
// These come with a proof.
inline constexpr const char* attribute = "attribute";
inline constexpr const char* other_operator = "operator";
inline constexpr const char* approximation = "approximation";
inline constexpr const char* border = "border";
inline constexpr const char* arithmetic = "arithmetic";
inline constexpr const char* swapped = "swapped";  // Inputs, outputs or samples.
inline constexpr const char* batch = "batch";
inline constexpr const char* state = "state";
}  // namespace pattern

// A piece of advice, and what it gave.
struct TriedChange {
  std::string change;
  double gain_db = 0;
  bool simulated = false;  // The target could not be edited and run, so the float model with its errors added was.
  LAYERSCOPE_FIELDS(change, gain_db, simulated);
};

// An edit of the reference that reproduces the target. An SQNR is empty where nothing differs.
struct Proof {
  std::string edit;
  Figure before_db;
  Figure after_db;
  LAYERSCOPE_FIELDS(edit, before_db, after_db);
};

struct Finding {
  std::string cause;
  std::optional<std::string> tensor;
  std::optional<std::string> node;
  std::string stage;
  std::string evidence;
  std::string advice;
  Figure cost_db;                         // How far this error lowers the outputs below what the unlisted ones leave.
  std::vector<std::string> consequences;  // Healthy tensors that this fault pushed out of their range.

  // The facts behind the words. Each is empty where it does not apply.
  Figure metric_cost;              // An estimate of its part in the drop of the task that lost most.
  Figure impact_db;                // The outputs' SQNR if only this error existed.
  std::vector<std::string> nodes;  // The reference's nodes back to the nearest paired tensors, in graph order.
  std::optional<std::string> pattern;
  std::optional<ValueRange> suggested_range;
  std::optional<std::string> weight;  // The reference's constant; the target's if only folding creates it.
  Figure gain;  // For a mismatch, target = gain * expected + offset. Else the decibels that the advice gained.
  Figure offset;
  std::optional<std::string> slice;  // The input of a Concat that suffers.
  std::optional<int64_t> channel;
  std::optional<int64_t> sample;
  std::vector<TriedChange> tried;
  std::optional<Proof> proof;
  LAYERSCOPE_FIELDS(cause, tensor, node, stage, evidence, advice, cost_db, consequences, metric_cost, impact_db, nodes,
                    pattern, suggested_range, weight, gain, offset, slice, channel, sample, tried, proof);
};

// Kept as text, like the causes.
namespace rewrite {
inline constexpr const char* equalisation = "equalisation";
inline constexpr const char* smoothing = "smoothing";
inline constexpr const char* folding = "folding";
inline constexpr const char* reordering = "reordering";
inline constexpr const char* batch_norm = "batch_norm";
inline constexpr const char* weight_only = "weight_only";
inline constexpr const char* adaptive_rounding = "adaptive_rounding";
inline constexpr const char* bias_correction = "bias_correction";
inline constexpr const char* retraining = "retraining";
inline constexpr const char* undone = "undone";  // A difference of no known form that the outputs do not show.
}  // namespace rewrite

// A change that a healthy converter makes.
struct Rewrite {
  std::string kind;
  std::string stage;
  std::vector<std::string> tensors;  // The reference's tensors or weights.
  std::string evidence;
  LAYERSCOPE_FIELDS(kind, stage, tensors, evidence);
};

struct Diagnosis {
  std::string verdict;  // One or two sentences.
  int64_t own_error_samples = 0;
  int64_t impact_samples = 0;
  std::optional<std::string> first_bad_stage;
  LAYERSCOPE_FIELDS(verdict, own_error_samples, impact_samples, first_bad_stage);
};

}  // namespace layerscope
