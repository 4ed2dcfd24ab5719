#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "model/graph.h"
#include "tensor/encoding.h"

namespace layerscope {

// Turns the reference's inputs into a converted model's: its names, types, layout and input quantization.
class Feeder {
 public:
  // `model` is in exact form. With no `reference_inputs`, samples use the model's own names.
  Feeder(const Graph& model, const std::vector<ValueInfo>& reference_inputs);

  TensorMap feed(const TensorMap& sample) const;
  const Notes& notes() const { return notes_; }

 private:
  struct Port {
    ValueInfo declared;
    std::string source;
    std::optional<Encoding> encoding;
    std::optional<Permutation> permutation;
  };

  std::string origin_;
  std::vector<Port> ports_;
  Notes notes_;
};

}  // namespace layerscope
