#pragma once

// Figures as sentences state them.

#include <string>

namespace layerscope {

// Never "-0.0".
std::string fixed(double value, int decimals);
// With two digits: "37%", "0.42%".
std::string share_text(double share);
std::string duration_text(double microseconds);
std::string size_text(double bytes);

}  // namespace layerscope
