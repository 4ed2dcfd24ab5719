#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "samples/samples.h"

namespace layerscope {

// One input of the model, with the user's --dim applied.
struct InputSpec {
  std::string name;
  DType dtype = DType::undefined;
  std::optional<Shape> shape;
  std::vector<std::string> dim_names;    // One for each axis; may be "".
  std::optional<Serialized> other_type;  // For a sequence or an optional.
  bool is_state = false;

  // Whether the axis is dynamic and counts samples, as far as its name and place tell.
  bool is_free_batch(size_t axis) const;
  // "float32 Nx3x224x224".
  std::string describe() const;
  // What to type to settle the axis: "--dim height=N".
  std::string dim_flag(size_t axis) const;
};

std::vector<InputSpec> input_specs(const Graph& model, const SampleOptions& options);
const InputSpec* find_spec(const std::vector<InputSpec>& specs, const std::string& name);
std::vector<std::string> spec_names(const std::vector<InputSpec>& specs);

}  // namespace layerscope
