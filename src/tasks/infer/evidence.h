#pragma once

#include <string>
#include <vector>

#include "model/graph.h"
#include "tasks/task.h"

namespace layerscope {

// What the tasks of a model are inferred from.
struct TaskEvidence {
  const Graph& model;
  const std::vector<StateLink>& state;
  const TaskRequest& request;
  std::vector<TensorMap> samples;  // The inputs and the reference's outputs of the first few.

  const Tensor& first(const std::string& tensor) const { return samples.front().at(tensor); }
  // The first input that is a picture, or "".
  std::string picture_input() const;
  // From the model's metadata: "{0: 'cat', 1: 'dog'}", as Ultralytics writes them, or a plain list.
  std::vector<std::string> class_names() const;
};

// Whether the name holds one of the words, in any letter case.
bool mentions(const std::string& name, std::initializer_list<const char*> words);

}  // namespace layerscope
