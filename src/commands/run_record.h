#pragma once

#include <map>
#include <string>

#include "base/json.h"

namespace layerscope {

// The options that differ from their defaults, under names such as "samples.limit".
std::map<std::string, std::string> changed_options(const Json& given, const Json& defaults);

// Fails if the folder cannot be written, so that a long run does not end in finding that out. "" passes.
void check_writable(const std::string& output);

}  // namespace layerscope
