#pragma once

#include "diagnose/specimen.h"

namespace layerscope::diagnosis {

// Names the cause of a site's own error, with evidence and advice.
Finding explain(const Specimen& specimen);

}  // namespace layerscope::diagnosis
