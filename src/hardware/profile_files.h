#pragma once

#include <map>
#include <string>
#include <string_view>

namespace layerscope {

// The text of each file in profiles/, by its stem. The build generates the definition.
const std::map<std::string, std::string_view>& profile_files();

}  // namespace layerscope
