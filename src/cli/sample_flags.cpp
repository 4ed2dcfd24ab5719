#include "cli/command.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace layerscope::cli {
namespace {

// "0.5" or "1/255".
std::optional<double> parse_fraction(std::string_view text) {
  const auto parts = split(text, '/');
  if (parts.size() != 2) return parse_double(text);
  const auto above = parse_double(parts[0]);
  const auto below = parse_double(parts[1]);
  return above && below ? std::optional(*above / *below) : std::nullopt;
}

void add_channel_flag(Flags& flags, const std::string& name, std::vector<double>& values, const std::string& help) {
  flags.callback(name, "V[,V,V]", help, [name, &values](const std::string& text) {
    values.clear();
    for (const std::string_view part : split(text, ',')) {
      const auto value = parse_fraction(part);
      if (!value || !std::isfinite(*value)) fail("{} {}: expected numbers, such as 1/255 or 104,117,123", name, text);
      values.push_back(*value);
    }
  });
}

void add_size_flag(Flags& flags, const std::string& name, std::vector<int64_t>& sizes, const std::string& help) {
  flags.callback(name, "N|HxW", help, [name, &sizes](const std::string& text) {
    sizes.clear();
    const std::string spelled = replace_all(to_lower(text), ",", "x");
    for (const std::string_view part : split(spelled, 'x')) {
      const auto size = parse_int(part);
      if (!size) fail("{} {}: expected a size, such as 256 or 480x640", name, text);
      sizes.push_back(*size);
    }
  });
}

void add_image_flags(Flags& flags, ImageOptions& image) {
  flags.group("Images");
  add_size_flag(flags, "--resize", image.resize, "Resize the shorter side to N, or to HxW (default: the model's size)");
  add_size_flag(flags, "--crop", image.crop, "Then crop the centre (default: to the model's size), or TOP,LEFT,H,W");
  flags.option("--crop-rounding", image.crop_rounding, "WAY",
               "Of a centre that falls between pixels: even (default) or up");
  flags.callback("--letterbox", "", "Keep the aspect ratio and pad on both sides",
                 [&image](const std::string&) { image.letterbox = "center"; });
  flags.callback("--letterbox-corner", "", "Keep the aspect ratio and pad below or on the right",
                 [&image](const std::string&) { image.letterbox = "corner"; });
  add_channel_flag(flags, "--pad-color", image.pad_color, "The padding's pixel value (default: 0)");
  flags.option("--interpolation", image.interpolation, "NAME", "bilinear (default), nearest, bicubic, lanczos or area");
  flags.toggle("!--no-antialias", image.antialias, "Shrink without smoothing, as OpenCV does");
  add_channel_flag(flags, "--mean", image.mean, "Subtract this from pixels, which run from 0 to 255");
  add_channel_flag(flags, "--scale", image.scale, "Then multiply by this, such as 1/255");
  add_channel_flag(flags, "--std", image.std, "Then divide by this");
  flags.option("--channel-order", image.channel_order, "ORDER", "What the model takes: rgb (default) or bgr");
  flags.option("--layout", image.layout, "LAYOUT", "nchw or nhwc (default: from the model's shape)");
}

void add_audio_flags(Flags& flags, AudioOptions& audio) {
  flags.group("Audio");
  flags.option("--front-end", audio.front_end, "NAME",
               "waveform, gtcrn, gcrn, vggish11 or yamnet (default: from the model's shape)");
  flags.option("--sample-rate", audio.sample_rate, "HZ", "Resample to this rate (default: 16000)");
  flags.option("--duration", audio.duration, "SECONDS", "Pad or cut each file to this length");
  flags.option("--stft-size", audio.stft_size, "N", "Points in each Fourier transform");
  flags.option("--hop", audio.hop, "N", "Points from one frame or chunk to the next");
  flags.option("--window", audio.window, "NAME", "hann, sqrt-hann, hamming or rectangular");
  flags.option("--window-length", audio.window_length, "N", "Points in the window, if fewer than --stft-size");
  flags.callback("--center", "", "Centre the frames, by mirroring the signal at both ends",
                 [&audio](const std::string&) { audio.center = true; });
  flags.callback("--no-center", "", "Start the first frame at the first point",
                 [&audio](const std::string&) { audio.center = false; });
}

}  // namespace

void add_sample_flags(Flags& flags, SampleOptions& options) {
  flags.group("Inputs");
  flags.option("-i,--input", options.inputs, "[NAME=]PATH",
               "A file or folder of .npy, .npz, .raw, .bin, .pb, images, WAV or FLAC; may be repeated");
  flags.option("--limit", options.limit, "N", "Use only the first N samples");
  flags.option("--random", options.random, "N", "Use N samples of noise; real data ranks layers differently");
  flags.option("--seed", options.seed, "N", "The seed for --random (default: 0)");
  flags.option("--dim", options.dims, "NAME=N", "Settle a dynamic size, by its name or as INPUT:AXIS=N");
  flags.option("--state", options.state, "OUTPUT=INPUT", "Feed an output back as the next sample's input");
  flags.option("--raw-dtype", options.raw_dtype, "TYPE", "The type in .raw and .bin files (default: the input's)");
  add_image_flags(flags, options.image);
  add_audio_flags(flags, options.audio);
  flags.group("Options");
}

}  // namespace layerscope::cli
