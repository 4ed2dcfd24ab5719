#pragma once

#include "diagnose/survey.h"

namespace layerscope::diagnosis {

// The site that ends the region of a tensor or node. Fails if there is none.
const Site& site_to_reproduce(const Subject& subject, const std::string& name);

// Writes the site's region as a small model, with the target's inputs in its worst sample and both outputs, and runs
// the written files to check them. `edited` is the region that reproduces the target, or null. `number` keeps
// folders apart. Returns a note for the user.
std::string reproduce(const Subject& subject, const Site& site, const Survey& survey, const Graph* edited,
                      size_t number);

}  // namespace layerscope::diagnosis
