#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// The SHA-256 of the parts joined, in lower-case hexadecimal.
std::string sha256(const std::vector<std::string_view>& parts);

}  // namespace layerscope
