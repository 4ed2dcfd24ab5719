#pragma once

#include <map>
#include <string>
#include <vector>

#include "fix/edits.h"

namespace layerscope {

// Estimates what a set of edits costs in time, from the profile's rates for MACs and for bytes.
class CostModel {
 public:
  // `known_us` holds the time that the device or its compiler gave for a layer, by the reference's node.
  CostModel(const EditableModel& model, const DeviceProfile& profile, const std::map<std::string, double>& known_us);

  // The model's time, as a percentage of the unedited model's.
  double cost(const Edits& edits) const;
  Figure int8_mac_share(const Edits& edits) const;

 private:
  double mac_time_us(const Product& product, const Edits& edits) const;
  double time_us(const Edits& edits) const;

  const EditableModel& model_;
  const DeviceProfile& profile_;
  std::vector<double> corrections_;  // For each product, its known time over its estimate.
  double start_us_ = 0;
};

}  // namespace layerscope
