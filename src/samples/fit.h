#pragma once

#include <string>

#include "samples/input_spec.h"

namespace layerscope {

// An array of the user's, seen as one or more values for an input of the model.
class FittedArray {
 public:
  // With `split_batch`, a dynamic batch axis counts samples. Fails, naming `origin`, if the shape cannot fit.
  FittedArray(Tensor array, const InputSpec& spec, bool split_batch, std::string origin, Notes& notes);

  size_t count() const { return count_; }
  // In the input's type and shape. `spec` and `notes` must still be alive.
  Tensor at(size_t index) const;

 private:
  bool fit_whole(bool split_batch);
  bool fit_stack();
  bool fit_batches();
  bool fit_into_batch();

  Tensor array_;
  const InputSpec* spec_;
  std::string origin_;
  Notes* notes_;
  size_t count_ = 1;
  Shape piece_;         // The shape of each of the `count_` parts of the array.
  int64_t copies_ = 1;  // How often a part is repeated to fill a fixed batch.
};

// Gives headerless values the input's shape, with a leading axis if they make several samples.
Tensor shape_flat_values(const Tensor& flat, const InputSpec& spec, const std::string& origin);

}  // namespace layerscope
