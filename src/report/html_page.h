#pragma once

#include <string_view>

namespace layerscope {

// The page's markup, styles and script, up to where its data goes. web/bundle.js generates the definition.
std::string_view html_page_start();

}  // namespace layerscope
