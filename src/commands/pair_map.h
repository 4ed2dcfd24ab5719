#pragma once

#include <string>
#include <string_view>

#include "align/alignment.h"

namespace layerscope {

// Reads the file of --map: a JSON object, or one "reference target" on each line, separated by a comma, a semicolon, a
// tab, "=", "->" or blanks. A target of "-" or null leaves the tensor unpaired. `is_known` recognises the reference's
// names, which tells a title or a header from a pair.
PairOverrides parse_pair_map(std::string_view bytes, const std::string& origin,
                             const std::function<bool(const std::string&)>& is_known);

}  // namespace layerscope
