#pragma once

// Repairs that change how a model is put together, or many of its roundings at once, and widen no product.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "fix/edits.h"
#include "fix/rules.h"
#include "runtime/stream.h"

namespace layerscope {

struct RepairScope {
  const EditableModel& model;
  const Edits& raised;
  const SampleStream& samples;
  const RepairRules& rules;

  // Runs the model without its roundings, on at most `most` samples.
  void run_unrounded(const std::vector<std::string>& taps, const std::function<void(size_t, const TensorMap&)>& visit,
                     size_t most = SIZE_MAX) const;
  std::map<size_t, ValueRange> ranges(const std::vector<size_t>& sites) const;
};

// A repair that is yet to be measured.
struct Restructuring {
  EditableModel model;
  std::string kind;
  std::vector<size_t> sites;  // The one that names the change comes first.
  std::string description;
};

// Each is empty where the model has nothing of its kind.
using StructuralRepair = std::optional<Restructuring> (*)(const RepairScope&);
std::optional<Restructuring> shrink_masks(const RepairScope& scope);
std::optional<Restructuring> separate_joined_outputs(const RepairScope& scope);
std::optional<Restructuring> leave_head_in_float(const RepairScope& scope);
std::optional<Restructuring> calibrate_by_extremes(const RepairScope& scope);
std::optional<Restructuring> scale_by_channel(const RepairScope& scope);
std::optional<Restructuring> equalise_channels(const RepairScope& scope);
std::optional<Restructuring> smooth_channels(const RepairScope& scope);
std::optional<Restructuring> compensate_rounding(const RepairScope& scope);

// In the order to try them: those that change least come first, and rounding after all that change the weights.
inline constexpr StructuralRepair structural_repairs[] = {
    shrink_masks,     separate_joined_outputs, leave_head_in_float, calibrate_by_extremes,
    scale_by_channel, equalise_channels,       smooth_channels,     compensate_rounding};

// From this one on, each changes many layers.
inline constexpr StructuralRepair first_broad_repair = calibrate_by_extremes;

// The tensor that holds an activation's float values in `run_unrounded`.
const std::string& tap_of(const Site& site);

}  // namespace layerscope
