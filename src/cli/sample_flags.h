#pragma once

#include "cli/command.h"
#include "samples/samples.h"

namespace layerscope {

// --input and the flags for images and audio, under their own help headings.
void add_sample_flags(cli::Flags& flags, SampleOptions& options);

}  // namespace layerscope
