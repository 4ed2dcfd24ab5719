#pragma once

#include <optional>
#include <string>

#include "samples/input_spec.h"

namespace layerscope {

struct MelBands {
  int64_t count = 0;
  double low_hz = 0;
  double high_hz = 0;
  double exponent = 1;  // 1 sums magnitudes, and 2 power.
  double offset = 0;    // Added before the logarithm.
};

// How a recording becomes features.
struct FrontEnd {
  std::string name;
  int64_t rate = 16000;
  std::optional<double> seconds;
  int64_t stft_size = 0;  // 0 for the plain waveform.
  int64_t hop = 0;
  std::string window;
  int64_t window_length = 0;  // 0 for the whole size.
  bool center = false;
  std::optional<MelBands> mel;
  std::optional<int64_t> first_frames;  // Only so many are used.
  // Takes time x frequency x parts to the model's order. The parts are real and imaginary, or one for a mel band.
  Permutation axes;
};

// The front end that the options name or the input's shape suggests, with the options applied.
FrontEnd choose_front_end(const InputSpec& spec, const AudioOptions& options, const std::string& origin, Notes& notes);

}  // namespace layerscope
