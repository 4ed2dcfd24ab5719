#include "result/repair.h"

#include "base/units.h"

namespace layerscope {

std::string sqnr_text(const RepairPoint& point) {
  if (point.sqnr_db) return fixed(*point.sqnr_db, 1) + " dB";
  return point.identical ? "identical" : "not finite";
}

}  // namespace layerscope
