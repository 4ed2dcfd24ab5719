#pragma once

#include "runtime/session.h"

struct OrtEnv;
struct OrtSessionOptions;

namespace layerscope {

// Loads a plug-in provider's library, once for the process, and puts its devices ahead of the CPU.
void append_provider(OrtEnv* environment, OrtSessionOptions* options, const Provider& provider);

}  // namespace layerscope
