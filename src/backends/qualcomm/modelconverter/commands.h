#pragma once

#include "target/backend.h"

// Stand-ins for Luxonis's modelconverter.
namespace layerscope::qualcomm {

Command analyze_command();
Command visualize_command();
// Behind Python's RVC4Analyzer.
std::map<std::string, HostCall> analyzer_calls();

}  // namespace layerscope::qualcomm
