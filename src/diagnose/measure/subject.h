#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/attempt.h"
#include "diagnose/diagnose.h"
#include "diagnose/measure/regions.h"
#include "diagnose/measure/rescaled_model.h"
#include "diagnose/thresholds.h"
#include "runtime/session.h"

namespace layerscope::diagnosis {

struct Interval {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  float clamp(float value) const { return value < low ? low : (value > high ? high : value); }
};

// A tensor that both sides have, and how to judge it.
struct Site {
  std::string name;
  const Pair* pair = nullptr;
  const Figures* figures = nullptr;  // Against the reference, over all samples.
  const Node* node = nullptr;        // Null for an input.
  int64_t channel_axis = 0;
  const Padding* padding = nullptr;  // Null unless the tensor can hold some.
  bool discrete = false;             // Indices, sizes and booleans, which are right or wrong rather than near.
  Interval held;                     // What the target can hold: its encoding's range, or else the range seen.
  Interval kept;                     // What matters to the Relu, Sigmoid or the like that alone reads it.
  float mask_below = -std::numeric_limits<float>::infinity();  // Reference values up to here are not judged.
};

// Both sides of one sample, under the reference's names and in its layouts.
struct Observation {
  size_t position = 0;  // In `Case::samples`.
  size_t index = 0;     // Among all samples.
  TensorMap reference;
  TensorMap target;
  TensorMap fed;         // The inputs that the target was given.
  TensorMap own_inputs;  // For a graph: the same under its own names, in its own layouts.

  // The target's value; for an unpaired input, what the target was fed. Null if missing or of another shape.
  const Tensor* target_view(const std::string& tensor) const;
};

// One stage under diagnosis, beside the reference.
class Subject {
 public:
  // `before` is the stage before, or null.
  Subject(const Case& evidence, const StageCase& stage, const Subject* before);

  const Case& evidence() const { return *evidence_; }
  const StageCase& stage() const { return *stage_; }
  const TargetInfo& info() const { return stage_->target->info(); }
  bool shows_graph() const { return info().form() == TargetForm::graph; }
  const Subject* before() const { return before_; }
  const Regions& regions() const { return regions_; }
  // Inputs first, then in graph order.
  const std::vector<Site>& sites() const { return sites_; }
  const Site* find(const std::string& tensor) const;
  bool identical() const;
  // False if the layers near the inputs are as exact as floats make them, so that nothing seems to be quantized.
  bool is_quantized() const;

  // Runs both sides on the samples at `positions`, and hands each to `use` with its place in that list, from any
  // thread.
  void observe(std::span<const size_t> positions, const std::function<void(size_t, Observation)>& use) const;
  // A finding that names the site, its node, its region and this stage.
  Finding finding_at(const Site& site, const char* cause) const;

 private:
  Observation assemble(size_t position, const TensorMap& stored) const;

  const Case* evidence_;
  const StageCase* stage_;
  const Subject* before_;
  RescaledModel model_;
  Regions regions_;
  std::vector<Site> sites_;
  std::unordered_map<std::string, size_t> site_index_;
  mutable std::optional<Session> reference_;  // Made on first use.
};

}  // namespace layerscope::diagnosis
