#pragma once

#include "target/flags.h"

namespace layerscope::tidl {

// Compiles and runs a model as its TI config says, with TI's tools or in simulation, and inspects the outcome.
Action define_inspect(Flags& flags);

}  // namespace layerscope::tidl
