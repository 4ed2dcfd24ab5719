#pragma once

namespace layerscope {

const char* version();

}  // namespace layerscope
