#pragma once

#include <vector>

namespace layerscope {

// The weights whose sum of `columns` comes closest to `wanted`. A column of zeros gets 0.
std::vector<double> least_squares(const std::vector<std::vector<double>>& columns, const std::vector<double>& wanted);

}  // namespace layerscope
