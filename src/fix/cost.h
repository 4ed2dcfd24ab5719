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
  // What giving some sites another precision adds to that.
  double added_cost(const Edits& edits, const std::map<size_t, Precision>& changes) const;
  Figure int8_mac_share(const Edits& edits) const;

 private:
  double mac_time_us(const Product& product, Precision input, Precision weights) const;
  double memory_time_us(size_t site, Precision precision) const;
  double time_us(const Edits& edits) const;

  const EditableModel& model_;
  const DeviceProfile& profile_;
  std::vector<double> corrections_;           // For each product, its known time over its estimate.
  std::vector<std::vector<size_t>> readers_;  // For each site, the products that it is an operand of.
  double start_us_ = 0;
};

}  // namespace layerscope
