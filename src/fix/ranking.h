#pragma once

#include <functional>
#include <map>
#include <vector>

#include "fix/sensitivity.h"

namespace layerscope {

// The noise that each of `sites` causes as `edits` leave it, or nothing if `proceed` says to stop; it is asked before
// each run, from any thread. Of many sites, groups are measured, and the noisiest groups are split. Within a group the
// noise is shared by the sites' own errors. So the number of runs does not grow with the model's depth.
std::optional<std::map<size_t, Noise>> rank_sites(Sensitivity& sensitivity, const std::vector<size_t>& sites,
                                                  const Edits& edits, const std::function<bool()>& proceed);

}  // namespace layerscope
