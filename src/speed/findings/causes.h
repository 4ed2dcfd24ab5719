#pragma once

// Each claims the time that it can explain. They are asked in this order.

#include "speed/findings/timetable.h"

namespace layerscope::speed {

using Findings = std::vector<SpeedFinding>;

// One for each operator and reason.
Findings find_fallbacks(Timetable& table);
Findings find_conversions(Timetable& table);
Findings find_spills(Timetable& table);
Findings find_poor_shapes(Timetable& table);
Findings find_needless_bits(Timetable& table);

}  // namespace layerscope::speed
