#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

struct Audio {
  std::vector<float> points;  // From -1 to 1, with the channels averaged.
  int64_t rate = 0;
};

// A WAV or FLAC file. `origin` names it in messages.
Audio parse_audio(std::string_view bytes, const std::string& origin);
Audio resample(Audio audio, int64_t rate, const std::string& origin);

// Over 18 hours at 16 kHz.
inline constexpr int64_t most_audio_points = int64_t{1} << 30;

}  // namespace layerscope
