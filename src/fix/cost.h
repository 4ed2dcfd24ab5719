#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fix/edits.h"
#include "hardware/roofline.h"

namespace layerscope {

// For each site.
using Precisions = std::vector<Precision>;
Precisions precisions_of(const EditableModel& model, const Edits& edits);

// Estimates a model's time from a profile: each layer's roofline, in the widest precision that its operands or its
// kernel ask for, and the conversions between layers.
class CostModel {
 public:
  // `known_us` holds the time that the device or its compiler gave for a layer, by the reference's node.
  CostModel(const EditableModel& model, DeviceProfile profile, const std::map<std::string, double>& known_us);

  // As a percentage of the time of the model that this was made with.
  double cost(const EditableModel& model, const Edits& edits) const;
  // What giving some sites another precision adds to that.
  double added_cost(const Precisions& now, const std::map<size_t, Precision>& changes) const;
  // True if the profile has what 16-bit layers really take, and not only their peak rate.
  bool knows_wide_layers() const { return profile_.accelerator && profile_.accelerator->wide_slowdown; }
  Figure int8_mac_share(const Precisions& now) const;
  // How much of that share the change takes away.
  double lost_mac_share(const Precisions& now, const std::map<size_t, Precision>& changes) const;

 private:
  struct Operand {
    std::optional<size_t> site;
    Precision fixed = Precision::float32;  // Without a site.
    double elements = 0;
  };
  // The nodes between some roundings.
  struct Layer {
    std::string op;  // Its first node's.
    std::vector<Operand> inputs;
    std::vector<Operand> outputs;
    std::optional<Operand> weights;  // A product's second operand.
    NodeCost cost;
    bool is_one_kernel = true;  // Nothing but a clamp follows its first node.
    double correction = 1;      // Its known time over its estimate.
  };
  class Finder;
  using PrecisionOf = std::function<Precision(const Operand&)>;

  static PrecisionOf lookup(const Precisions& now, const std::map<size_t, Precision>& changes);
  static bool has_narrow_macs(const Layer& layer, const PrecisionOf& precision);
  std::vector<size_t> layers_at(const std::map<size_t, Precision>& changes) const;
  Precision kernel_precision(const Layer& layer, const PrecisionOf& precision) const;
  double pass_us(double elements, Precision held) const;
  double time_us(const Layer& layer, const PrecisionOf& precision) const;
  double total_us(const EditableModel& model, const Edits& edits) const;

  DeviceProfile profile_;
  std::vector<Layer> layers_;
  std::vector<std::vector<size_t>> layers_of_site_;
  double macs_ = 0;
  double start_us_ = 0;
};

}  // namespace layerscope
