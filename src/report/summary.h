#pragma once

#include <string>

#include "result/result.h"

namespace layerscope {

// About one screen for the terminal, ending with the findings and any gates.
std::string format_summary(const Result& result);

}  // namespace layerscope
