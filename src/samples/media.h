#pragma once

#include "samples/feed.h"

namespace layerscope {

// These fail on options that can never be right, whether or not a file needs them.
void check_image_options(const ImageOptions& options);
void check_audio_options(const AudioOptions& options);

// One picture, preprocessed and laid out for the input, without a batch axis.
Tensor image_input(const Path& path, const InputSpec& spec, const SampleContext& context);
// A recording, cut into as many samples as the input's length calls for.
Clip audio_clip(const Path& path, const InputSpec& spec, const SampleContext& context);

}  // namespace layerscope
