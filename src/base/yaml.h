#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace layerscope {

// The one document in `bytes`, or null if there is none. Unquoted scalars become numbers, booleans (also yes, no, on
// and off) and null; keys stay strings and keep their order. Aliases and merge keys are expanded, within
// base/limits.h. Accepts a BOM and UTF-16. `origin` names the file in messages.
Json parse_yaml(std::string_view bytes, const std::string& origin);

// The text in double quotes, with all but printable ASCII escaped.
std::string yaml_string(const std::string& text);

}  // namespace layerscope
