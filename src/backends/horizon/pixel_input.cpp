#include "backends/horizon/pixel_input.h"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>

#include "backends/horizon/private_operators.h"
#include "base/error.h"
#include "base/text.h"
#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope::horizon {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

std::string before_calibration(const Graph& model, const std::string& tensor) {
  const Node* producer = Topology(model).producer(tensor);
  return producer != nullptr && producer->op == "HzCalibration" ? producer->input(0) : tensor;
}

// The model says YUV for both NV12 and YUV444. The log, in or above its folder, has "input_type_rt : nv12".
std::string logged_input_type(const Path& model) {
  const Path folder = std::filesystem::absolute(model).parent_path();
  std::string type;
  for (const Path& log : {folder.parent_path() / "hb_mapper_makertbin.log", folder / "hb_mapper_makertbin.log"}) {
    if (std::error_code ignored; !std::filesystem::is_regular_file(log, ignored)) continue;
    const std::string text = read_text(log);
    for (const std::string_view line : split_lines(text)) {
      const std::vector<std::string_view> words = split_words(line);
      const bool states_it = words.size() >= 3 && words[words.size() - 3] == "input_type_rt";
      if (states_it && (words.back() == "nv12" || words.back().starts_with("yuv"))) type = words.back();
    }
  }
  return type;
}

}  // namespace

PixelInput::PixelInput(const Graph& original, const Node& step, const Graph& standardized)
    : name_(before_calibration(original, step.input(0))), step_(extract(standardized, {}, step.outputs)) {
  const Tensor* weights = original.find_constant(before_calibration(original, step.input(1)));
  const Tensor* bias = original.find_constant(step.input(2));
  const size_t channels = bias != nullptr ? bias->size() : 0;
  if (channels == 0 || weights == nullptr || (weights->size() != channels && weights->size() != channels * channels) ||
      original.find_input(name_) == nullptr || step.get<std::string>("data_format", "NCHW") != "NCHW") {
    fail(
        "{}: its preprocessing node '{}' is not the NCHW kind that layerscope reads. Make dumps with `hb_mapper infer` "
        "(docs/horizon.md)",
        original.origin, step.label());
  }
  bias_ = to_doubles(*bias);
  const std::vector<double> factors = to_doubles(*weights);
  const auto size = static_cast<Eigen::Index>(channels);
  Matrix matrix = Eigen::Map<const Eigen::VectorXd>(factors.data(), size).asDiagonal();
  if (factors.size() > channels) matrix = Eigen::Map<const Matrix>(factors.data(), size, size);
  const Matrix undo = matrix.inverse();
  if (!undo.allFinite()) fail("{}: its preprocessing node '{}' discards a channel", original.origin, step.label());
  undo_.assign(undo.data(), undo.data() + undo.size());
  if (!step.get<std::string>("input_type", "").starts_with("YUV")) return;
  const std::string logged = logged_input_type(original.origin);
  colours_ = logged.empty() ? Colours::presumably_nv12 : logged == "nv12" ? Colours::nv12 : Colours::yuv444;
}

std::vector<PixelInput> PixelInput::split_off(Graph& model) {
  const Graph original = model;
  standardize_operators(model);
  std::vector<PixelInput> inputs;
  std::unordered_map<std::string, std::string> renamed;
  for (const Node& step : original.nodes) {
    if (step.op != "HzPreprocess") continue;
    inputs.push_back(PixelInput(original, step, model));
    renamed[step.outputs[0]] = inputs.back().name();
  }
  for (Node& node : model.nodes) rename_reads(node, renamed);
  prune_keeping_inputs(model);
  return inputs;
}

// As `hb_mapper infer` was seen to do it: YUV is cut to whole numbers, and NV12 keeps the colour of the top left pixel
// of every four.
Tensor PixelInput::through_pixels(const Tensor& input) const {
  const Shape& shape = input.shape();
  const auto channels = std::ssize(bias_);
  if (shape.size() != 4 || shape[1] != channels) {
    fail("input '{}': found a sample of shape {}, expected {} channels on axis 1", name_, to_string(shape), channels);
  }
  const std::vector<double> values = to_doubles(input);
  const int64_t width = shape[3];
  const int64_t plane = shape[2] * width;
  const bool shares_colour = colours_ == Colours::nv12 || colours_ == Colours::presumably_nv12;
  constexpr double float_slack = 1e-3;  // So that a whole number is not cut to the one below.
  Tensor pixels(DType::f32, shape);
  const std::span<float> made = pixels.mutable_values<float>();
  for (int64_t i = 0; i < std::ssize(made); ++i) {
    const int64_t channel = i / plane % channels;
    int64_t place = i % plane;
    if (shares_colour && channel > 0) place -= place / width % 2 * width + place % width % 2;
    const int64_t first = i / (plane * channels) * plane * channels + place;
    double pixel = 0;
    for (int64_t c = 0; c < channels; ++c)
      pixel += undo_[channel * channels + c] * (values[first + c * plane] - bias_[c]);
    made[i] = std::clamp(std::floor(pixel + (colours_ == Colours::as_given ? 0.5 : float_slack)), -128.0, 127.0);
  }
  return step_.run({{name_, pixels}}).begin()->second;
}

void PixelInput::explain(const std::string& model, Notes& notes) const {
  notes.guess(
      "{}: it takes '{}' as 8-bit {}pixels, which were worked back from the inputs. That takes the mean, scale and "
      "colour order of its build to be right; only dumps can show that they are.",
      model, name_,
      colours_ == Colours::as_given ? ""
      : colours_ == Colours::yuv444 ? "YUV444 "
                                    : "NV12 ");
  if (colours_ == Colours::presumably_nv12) {
    notes.guess(
        "{}: its YUV input is taken to be NV12, as no hb_mapper_makertbin.log in or above its folder says otherwise.",
        model);
  }
}

}  // namespace layerscope::horizon
