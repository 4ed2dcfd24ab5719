#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stats/figures.h"

namespace layerscope {

struct Change {
  std::string kind;
  std::string tensor;
  std::string node;
  std::string description;
  Figure gain_db;
  double cost = 0;
  LAYERSCOPE_FIELDS(kind, tensor, node, description, gain_db, cost);
};

// The model's accuracy after some of the changes.
struct RepairPoint {
  std::string label;
  double cost = 0;
  Figure sqnr_db;  // Of the worst output.
  Figure agreement;
  LAYERSCOPE_FIELDS(label, cost, sqnr_db, agreement);
};

// What `fix` changed, and what that gained.
struct Repair {
  bool goal_met = false;
  Figure min_sqnr_db;
  Figure min_agreement;
  std::string cost_unit;
  RepairPoint before;
  RepairPoint after;
  std::vector<Change> changes;
  std::vector<RepairPoint> curve;
  LAYERSCOPE_FIELDS(goal_met, min_sqnr_db, min_agreement, cost_unit, before, after, changes, curve);
};

}  // namespace layerscope
