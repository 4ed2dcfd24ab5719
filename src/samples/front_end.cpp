#include "samples/front_end.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "samples/media.h"
#include "samples/spectrum.h"

namespace layerscope {
namespace {

FrontEnd named_front_end(const std::string& name) {
  static const std::vector<FrontEnd> known = {
      {.name = "waveform"},
      {.name = "gtcrn", .stft_size = 512, .hop = 256, .window = "sqrt-hann", .axes = {1, 0, 2}},
      {.name = "gcrn",
       .seconds = 4,
       .stft_size = 320,
       .hop = 160,
       .window = "hamming",
       .center = true,
       .axes = {2, 0, 1}},
      {.name = "vggish11",
       .seconds = 4,
       .stft_size = 1024,
       .hop = 512,
       .window = "hann",
       .center = true,
       .mel = MelBands{64, 0, 8000, 2, 1e-9},
       .axes = {2, 1, 0}},
      {.name = "yamnet",
       .stft_size = 512,
       .hop = 160,
       .window = "hann",
       .window_length = 400,
       .center = true,
       .mel = MelBands{64, 125, 7500, 1, 0.001},
       .first_frames = 96,
       .axes = {2, 0, 1}},
  };
  const auto found = std::ranges::find(known, to_lower(name), &FrontEnd::name);
  if (found == known.end()) fail("--front-end {}: expected waveform, gtcrn, gcrn, vggish11 or yamnet", name);
  return *found;
}

std::string guess_front_end(const InputSpec& spec, const AudioOptions& options, const std::string& origin) {
  Shape shape = spec.shape.value_or(Shape{});
  if (shape.size() == 4) {
    const auto is_bins = [&](int64_t size, int64_t usual) { return size == options.stft_size.value_or(usual) / 2 + 1; };
    if (is_bins(shape[1], 512) && shape[3] == 2) return "gtcrn";
    if (shape[1] == 2 && is_bins(shape[3], 320)) return "gcrn";
    if (shape[1] == 1 && shape[2] == 64 && shape[3] == 126) return "vggish11";
    if (shape[1] == 1 && shape[2] == 96 && shape[3] == 64) return "yamnet";
  }
  if (spec.is_free_batch(0)) shape.front() = 1;
  if (without_ones(shape).size() <= 1) return "waveform";
  fail(
      "{}: is audio, but input '{}' ({}) fits no known front end. Choose one with --front-end and --stft-size, or "
      "save your own features as .npy",
      origin, spec.name, spec.describe());
}

void check_count(const char* flag, std::optional<int64_t> value, int64_t most) {
  if (value && (*value < 1 || *value > most)) fail("{} {}: expected 1 to {}", flag, *value, most);
}

}  // namespace

void check_audio_options(const AudioOptions& options) {
  constexpr int64_t longest_stft = 1 << 16;
  constexpr int64_t longest_hop = 1 << 24;
  constexpr int64_t highest_rate = 768000;
  if (!options.front_end.empty()) named_front_end(options.front_end);
  if (!options.window.empty()) make_window(options.window, 1, 1);
  check_count("--sample-rate", options.sample_rate, highest_rate);
  check_count("--stft-size", options.stft_size, longest_stft);
  check_count("--window-length", options.window_length, longest_stft);
  check_count("--hop", options.hop, longest_hop);
  if (options.duration && !(*options.duration > 0))
    fail("--duration {}: expected more than 0 seconds", *options.duration);
}

FrontEnd choose_front_end(const InputSpec& spec, const AudioOptions& options, const std::string& origin, Notes& notes) {
  FrontEnd front =
      named_front_end(options.front_end.empty() ? guess_front_end(spec, options, origin) : options.front_end);
  front.rate = options.sample_rate.value_or(front.rate);
  front.hop = options.hop.value_or(front.hop);
  if (options.duration) front.seconds = options.duration;
  if (front.stft_size > 0) {
    front.stft_size = options.stft_size.value_or(front.stft_size);
    front.center = options.center.value_or(front.center);
    if (!options.window.empty()) front.window = options.window;
    const int64_t usual_length =
        front.window_length > 0 ? std::min(front.window_length, front.stft_size) : front.stft_size;
    front.window_length = options.window_length.value_or(usual_length);
    check_count("--window-length", front.window_length, front.stft_size);
  } else if (options.stft_size || options.window_length || options.center || !options.window.empty()) {
    fail("{}: goes to input '{}' as a waveform, which has no STFT or window. Drop those flags, or set --front-end",
         origin, spec.name);
  }
  if (options.front_end.empty()) {
    const std::string stft = fmt::format(", STFT {}, hop {}, {} window, {}", front.stft_size, front.hop, front.window,
                                         front.center ? "centred" : "not centred");
    notes.guess("The shape of input '{}' suggests the audio front end '{}' ({} Hz{}). Set it with --front-end.",
                spec.name, front.name, front.rate, front.stft_size > 0 ? stft : "");
  }
  return front;
}

}  // namespace layerscope
