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
}  // namespace pattern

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
  Figure impact_db;                // The outputs' SQNR if only this error existed.
  std::vector<std::string> nodes;  // The reference's nodes back to the nearest paired tensors, in graph order.
  std::optional<std::string> pattern;
  std::optional<ValueRange> suggested_range;
  std::optional<std::string> weight;  // The reference's constant; the target's if only folding creates it.
  Figure gain;                        // target = gain * expected + offset.
  Figure offset;
  std::optional<std::string> slice;  // The input of a Concat that suffers.
  std::optional<int64_t> channel;
  std::optional<int64_t> sample;
  LAYERSCOPE_FIELDS(cause, tensor, node, stage, evidence, advice, cost_db, consequences, impact_db, nodes, pattern,
                    suggested_range, weight, gain, offset, slice, channel, sample);
};

struct Diagnosis {
  std::string verdict;  // One or two sentences.
  int64_t own_error_samples = 0;
  int64_t impact_samples = 0;
  std::optional<std::string> first_bad_stage;
  LAYERSCOPE_FIELDS(verdict, own_error_samples, impact_samples, first_bad_stage);
};

}  // namespace layerscope
