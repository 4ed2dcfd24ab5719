#pragma once

#include "report/terminal_text.h"

namespace layerscope {

std::string speed_section(const Result& result, const ShortNames& names);
// For a result with `speedup`.
std::string format_speedup_summary(const Result& result);

}  // namespace layerscope
