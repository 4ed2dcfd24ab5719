#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "files/audio.h"
#include "samples/fit.h"
#include "samples/front_end.h"
#include "samples/media.h"
#include "samples/spectrum.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

using Signal = std::shared_ptr<std::vector<float>>;

// A recording as a row of values for one input.
struct AudioPieces {
  int64_t count = 1;
  std::function<Tensor(int64_t)> at;
};

void set_signal_length(std::vector<float>& signal, double points, const Path& path) {
  if (points < 1 || points > most_audio_points) {
    fail("{}: would be {} points long; expected 1 to {}", path.string(), points, most_audio_points);
  }
  signal.resize(static_cast<size_t>(points));
}

Signal read_signal(const Path& path, const FrontEnd& front, Notes& notes) {
  Audio audio = parse_audio(MappedFile(path).bytes(), path.string());
  if (audio.rate != front.rate) notes.fact("Audio was resampled from {} Hz to {} Hz.", audio.rate, front.rate);
  auto signal = std::make_shared<std::vector<float>>(resample(std::move(audio), front.rate, path.string()).points);
  if (front.seconds) set_signal_length(*signal, std::round(*front.seconds * static_cast<double>(front.rate)), path);
  return signal;
}

void pad_signal(std::vector<float>& signal, int64_t points, const Path& path, Notes& notes) {
  if (std::ssize(signal) >= points) return;
  set_signal_length(signal, static_cast<double>(points), path);
  notes.fact("Recordings too short for the model were padded with silence.");
}

AudioPieces waveform_pieces(const Signal& signal, const FrontEnd& front, const InputSpec& spec, const Path& path,
                            Notes& notes) {
  Shape shape = spec.shape.value_or(Shape{1, -1});
  if (shape.empty()) shape = {1};
  size_t time_axis = shape.size() - 1;
  while (time_axis > 0 && shape[time_axis] == 1) --time_axis;
  const int64_t length = shape[time_axis] > 0 ? shape[time_axis] : std::ssize(*signal);
  std::ranges::fill(shape, 1);
  shape[time_axis] = length;
  pad_signal(*signal, length, path, notes);
  const int64_t hop = front.hop > 0 ? front.hop : length;
  const bool takes_pcm = spec.dtype == DType::i16;
  return {(std::ssize(*signal) - length) / hop + 1, [=](int64_t index) {
            std::vector<float> points(signal->begin() + index * hop, signal->begin() + index * hop + length);
            if (!takes_pcm) return Tensor::from(shape, points);
            for (float& point : points) point *= 32768;
            return convert(Tensor::from(shape, points), DType::i16);
          }};
}

class Spectrogram {
 public:
  explicit Spectrogram(const FrontEnd& front)
      : front_(front), stft_(make_window(front.window, front.window_length, front.stft_size), front.hop, front.center) {
    if (const auto& mel = front.mel)
      filters_ = mel_filters(mel->count, mel->low_hz, mel->high_hz, front.stft_size, front.rate);
  }

  const Stft& stft() const { return stft_; }

  Tensor features(const std::vector<float>& signal, int64_t first, int64_t frames) const {
    std::vector<float> values;
    for (int64_t frame = first; frame < first + frames; ++frame) append_frame(stft_.frame(signal, frame), values);
    const Shape shape = front_.mel ? Shape{frames, front_.mel->count, 1} : Shape{frames, stft_.bins(), 2};
    return transpose(Tensor::from(shape, values), front_.axes);
  }

 private:
  void append_frame(const std::vector<std::complex<double>>& spectrum, std::vector<float>& values) const {
    if (!front_.mel) {
      for (const auto& bin : spectrum)
        values.insert(values.end(), {static_cast<float>(bin.real()), static_cast<float>(bin.imag())});
      return;
    }
    std::vector<double> energy;
    energy.reserve(spectrum.size());
    for (const auto& bin : spectrum) energy.push_back(std::pow(std::abs(bin), front_.mel->exponent));
    for (const std::vector<double>& filter : filters_) {
      const double band = std::inner_product(filter.begin(), filter.end(), energy.begin(), 0.0);
      values.push_back(static_cast<float>(std::log(band + front_.mel->offset)));
    }
  }

  FrontEnd front_;
  Stft stft_;
  std::vector<std::vector<double>> filters_;
};

// How many frames the input takes at once, if it fixes that.
std::optional<int64_t> frames_taken(const InputSpec& spec, const FrontEnd& front) {
  const Shape shape = spec.shape.value_or(Shape{});
  const auto from_end = static_cast<size_t>(front.axes.end() - std::ranges::find(front.axes, 0));
  if (from_end > shape.size() || shape[shape.size() - from_end] < 1) return std::nullopt;
  return shape[shape.size() - from_end];
}

AudioPieces spectrogram_pieces(const Signal& signal, const FrontEnd& front, const InputSpec& spec, const Path& path,
                               Notes& notes) {
  const auto spectrogram = std::make_shared<const Spectrogram>(front);
  const std::optional<int64_t> taken = front.first_frames ? front.first_frames : frames_taken(spec, front);
  pad_signal(*signal, spectrogram->stft().points_for(std::min(taken.value_or(1), most_audio_points)), path, notes);
  const int64_t available = front.first_frames.value_or(spectrogram->stft().frames_in(std::ssize(*signal)));
  const int64_t frames = taken.value_or(available);
  return {available / frames, [=](int64_t index) { return spectrogram->features(*signal, index * frames, frames); }};
}

}  // namespace

Clip audio_clip(const Path& path, const InputSpec& spec, const SampleContext& context) {
  context.has_read_audio = true;
  const FrontEnd front = choose_front_end(spec, context.options.audio, path.string(), context.notes);
  const Signal signal = read_signal(path, front, context.notes);
  const AudioPieces pieces =
      (front.stft_size > 0 ? spectrogram_pieces : waveform_pieces)(signal, front, spec, path, context.notes);
  const std::string origin = fmt::format("{} through the front end '{}'", path.string(), front.name);
  return {static_cast<size_t>(pieces.count), [pieces, origin, &spec, &context](size_t index) {
            const FittedArray fitted(pieces.at(static_cast<int64_t>(index)), spec, false, origin, context.notes);
            return TensorMap{{spec.name, fitted.at(0)}};
          }};
}

}  // namespace layerscope
