#pragma once

#include <optional>
#include <string>
#include <vector>

#include "result/finding.h"
#include "stats/figures.h"

namespace layerscope {

namespace change_kind {
inline constexpr const char* range = "range";
inline constexpr const char* scale = "scale";      // The codes were read back with another scale or zero point.
inline constexpr const char* weights = "weights";  // Rounded anew from the reference's.
inline constexpr const char* per_channel = "per_channel";
inline constexpr const char* bias_correction = "bias_correction";
inline constexpr const char* mask = "mask";
inline constexpr const char* separate_scales = "separate_scales";
inline constexpr const char* float_head = "float_head";
inline constexpr const char* calibration = "calibration";  // Every range takes in all that was seen.
inline constexpr const char* equalisation = "equalisation";
inline constexpr const char* smoothing = "smoothing";
inline constexpr const char* rounding = "rounding";
inline constexpr const char* eight_bits = "8_bits";
inline constexpr const char* sixteen_bits = "16_bits";
inline constexpr const char* to_float = "float";
}  // namespace change_kind

struct Change {
  std::string kind;
  std::string tensor;  // The reference's activation or constant.
  std::string node;    // The first of the reference's nodes in the layer; empty for an input.
  std::string description;
  Figure gain_db;                    // On the search samples. Changes made in one step share its gain.
  double cost = 0;                   // What it adds, in `Repair::cost_unit`.
  Figure gain;                       // In `Repair::gain_unit`. That of a metric is on all samples.
  std::vector<std::string> tensors;  // All that it changes, `tensor` first.
  LAYERSCOPE_FIELDS(kind, tensor, node, description, gain_db, cost, gain, tensors);
};

// The model's accuracy after some of the changes.
struct RepairPoint {
  std::string label;
  double cost = 0;
  Figure sqnr_db;  // Of the worst output. Empty if the outputs are identical, or not finite.
  Figure agreement;
  bool identical = false;
  Figure int8_mac_share;  // Of the MACs, those whose operands both have 8 bits or fewer.
  Figure drop;            // With `Repair::max_drop`: of the task that lost most.
  Figure measured_cost;   // Of a default run: its time on this computer, as a percentage of the starting model's.
  LAYERSCOPE_FIELDS(label, cost, sqnr_db, agreement, identical, int8_mac_share, drop, measured_cost);
};

// "38.5 dB", "identical" or "not finite".
std::string sqnr_text(const RepairPoint& point);

// What `fix` changed, and what that gained.
struct Repair {
  bool goal_met = false;
  std::string verdict;
  Figure min_sqnr_db;
  Figure min_agreement;
  Figure max_drop;
  std::string cost_unit;
  std::string gain_unit = "dB";  // That of the goal's own metric.
  RepairPoint before;            // These three are measured on the held-out samples.
  RepairPoint after;
  std::optional<RepairPoint> default_run;  // The fixed model with ONNX Runtime's optimisations on, on this CPU.
  std::vector<Change> changes;
  int64_t layers_changed = 0;
  std::vector<RepairPoint> curve;       // The search's steps, measured on the search samples.
  std::vector<Finding> findings;        // Of the model before the changes.
  std::vector<int64_t> search_samples;  // By index. All others are held out.
  int64_t evaluations = 0;
  bool budget_spent = false;
  std::vector<std::string> files;  // What was written beside the result.
  LAYERSCOPE_FIELDS(goal_met, verdict, min_sqnr_db, min_agreement, max_drop, cost_unit, before, after, default_run,
                    changes, layers_changed, curve, findings, search_samples, evaluations, budget_spent, files,
                    gain_unit);
};

}  // namespace layerscope
