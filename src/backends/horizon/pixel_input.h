#pragma once

#include <string>
#include <vector>

#include "model/graph.h"
#include "runtime/session.h"

namespace layerscope::horizon {

// An input that a build takes as 8-bit pixels, and turns into what the float model takes: colours, mean and scale.
class PixelInput {
 public:
  // Standardizes the model's operators, and takes these first steps out of it. Its inputs keep their names.
  static std::vector<PixelInput> split_off(Graph& model);

  const std::string& name() const { return name_; }
  // What becomes of the float model's input if the pixels that it stands for take this way.
  Tensor through_pixels(const Tensor& input) const;
  void explain(const std::string& model, Notes& notes) const;

 private:
  enum class Colours { as_given, yuv444, nv12, presumably_nv12 };

  PixelInput(const Graph& original, const Node& step, const Graph& standardized);

  std::string name_;
  Colours colours_ = Colours::as_given;
  std::vector<double> undo_;  // The inverse of the step's matrix, by rows.
  std::vector<double> bias_;
  Session step_;
};

}  // namespace layerscope::horizon
