#pragma once

#include <string>
#include <vector>

#include "base/fields.h"
#include "base/notes.h"
#include "tensor/tensor.h"

namespace layerscope {

// The inputs of one inference, with the reference's names, types and layouts.
struct Sample {
  size_t index = 0;  // Its place among all samples, which also picks its dumps.
  std::string name;  // For people: usually the file's name.
  TensorMap inputs;
  bool starts_stream = false;  // Recurrent state is not carried into this sample.
};

// The user's data. Samples can be read in any order, any number of times, from several threads at once.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  virtual size_t size() const = 0;
  virtual Sample load(size_t index) const = 0;
  // What the user should know about how the data was read, such as a guessed layout.
  virtual Notes notes() const { return {}; }
};

// After each sample, `output` becomes the next sample's `input`. Sources give that input its starting value.
struct StateLink {
  std::string output;
  std::string input;
  LAYERSCOPE_FIELDS(output, input);
};

}  // namespace layerscope
