#pragma once

#include <map>
#include <string>
#include <string_view>

namespace layerscope::fuzz {

// Reads any bytes. It may throw layerscope::Error; anything else is a bug.
using Parser = void (*)(std::string_view bytes);

// Every reader of users' files, by name.
const std::map<std::string, Parser>& parsers();

}  // namespace layerscope::fuzz
