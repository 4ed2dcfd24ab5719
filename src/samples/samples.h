#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/io.h"
#include "model/graph.h"
#include "tensor/sample.h"

namespace layerscope {

// How an image becomes an input: resize, crop, order the channels, then (pixel - mean) * scale / std, with pixels
// from 0 to 255. A list for channels holds one value, or one for each channel in the model's order.
struct ImageOptions {
  std::vector<int64_t> resize;  // {shorter side} or {height, width}. Empty: the model's size, or none before a crop.
  // {side} or {height, width} from the centre, or {top, left, height, width}. Empty: the model's size.
  std::vector<int64_t> crop;
  std::string crop_rounding = "even";  // Of the centre's offset, where that ends in a half; or "up".
  std::string letterbox;  // "center" or "corner" keeps the aspect ratio and pads; {side} then means a square.
  std::vector<double> pad_color;
  std::string interpolation = "bilinear";  // Or "nearest", "bicubic", "lanczos", "area".
  bool antialias = true;                   // As Pillow does. OpenCV does not, except for "area".
  std::vector<double> mean;
  std::vector<double> scale;
  std::vector<double> std;
  std::string channel_order = "rgb";  // Or "bgr".
  std::string layout;                 // "nchw" or "nhwc". Empty: from the model's shape.
  LAYERSCOPE_FIELDS(resize, crop, crop_rounding, letterbox, pad_color, interpolation, antialias, mean, scale, std,
                    channel_order, layout);
};

// Where a picture's point (x, y) lies on the input that the options make of it: (x * x_scale + left, y * y_scale +
// top).
struct PictureFrame {
  double x_scale = 1;
  double y_scale = 1;
  double left = 0;
  double top = 0;
};
PictureFrame picture_frame(int64_t height, int64_t width, int64_t input_height, int64_t input_width,
                           const ImageOptions& options);

// How a WAV or FLAC file becomes inputs. What is not set comes from the front end.
struct AudioOptions {
  std::string front_end;  // "waveform", "gtcrn", "gcrn", "vggish11" or "yamnet". Empty: from the model's shape.
  std::optional<int64_t> sample_rate;
  std::optional<double> duration;  // Each file is padded or cut to this many seconds.
  std::optional<int64_t> stft_size;
  std::optional<int64_t> hop;
  std::string window;  // "hann", "sqrt-hann", "hamming" (symmetric) or "rectangular".
  std::optional<int64_t> window_length;
  std::optional<bool> center;
  LAYERSCOPE_FIELDS(front_end, sample_rate, duration, stft_size, hop, window, window_length, center);
};

struct SampleOptions {
  std::vector<std::string> inputs;  // Each "PATH", "NAME=PATH" or "NAME=NUMBER".
  std::optional<int64_t> limit;
  std::optional<int64_t> random;
  int64_t seed = 0;
  std::vector<std::string> dims;   // Each "NAME=N" or "INPUT:AXIS=N".
  std::vector<std::string> state;  // Each "OUTPUT=INPUT", where a `*` on both sides stands for the same text.
  std::string raw_dtype;           // The type in headerless files. Empty: the input's own.
  ImageOptions image;
  AudioOptions audio;
  LAYERSCOPE_FIELDS(inputs, limit, random, seed, dims, state, raw_dtype, image, audio);
};

// Every sample is checked against the model's inputs as it is loaded. Fails if the options name no data, unless the
// model needs none.
std::shared_ptr<const SampleSource> open_samples(const Graph& model, const SampleOptions& options);

// The same from arrays by input name, where "" stands for the only input. `options.inputs` may supply other inputs.
std::shared_ptr<const SampleSource> samples_from_arrays(const Graph& model, const SampleOptions& options,
                                                        std::vector<TensorMap> arrays);
// Likewise from a stream that can be read only once, kept on disk for as long as the source lives. `next` is called on
// this thread until it returns nothing or `options.limit` is reached.
std::shared_ptr<const SampleSource> spool_samples(const Graph& model, const SampleOptions& options,
                                                  const std::function<std::optional<TensorMap>()>& next);

// `options.state`, checked against the model.
std::vector<StateLink> state_links(const Graph& model, const SampleOptions& options);

// Without reading the samples, where that can be done.
std::vector<std::string> sample_names(const SampleSource& samples);
// What a label may call a file, from the most to the least specific: the path, its ends, and the bare stem.
std::vector<std::string> file_keys(const std::string& file);

// One class for each sample, from a .npy file, a list of classes, or rows that hold a file's name and its class.
std::vector<int64_t> read_labels(const Path& path, const SampleSource& samples);

}  // namespace layerscope
