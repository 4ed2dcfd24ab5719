#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "result/task.h"
#include "tasks/detect/layout.h"
#include "tasks/labels.h"
#include "tensor/sample.h"

namespace layerscope {

// The user's own metric of one side's outputs on one sample; higher is better. `label` is the sample's class.
using MetricFunction = std::function<double(const TensorMap& outputs, const Sample& sample, const TensorMap& reference,
                                            std::optional<int64_t> label)>;

// What the user said about the outputs.
struct TaskRequest {
  std::vector<std::string> named;  // Each "KIND" or "OUTPUT=KIND".
  Labels labels;
  std::string metric_name;
  MetricFunction metric;
  bool previews = true;
  bool gated = false;  // A gate or a goal rests on the metric, so labels that fit no task are an error.
};

// What some outputs mean. It is part of the plan, so all shards share it.
struct Task {
  TaskKind kind = TaskKind::ignore;
  std::vector<std::string> outputs;
  bool inferred = false;
  bool labelled = false;
  std::string reading;
  std::string input;           // The picture or signal that previews show, if there is one.
  int64_t class_axis = -1;     // Of a segmentation's scores.
  bool probabilities = false;  // Scores are probabilities, not logits.
  bool pooled = false;         // A signal's samples are pieces of one signal.
  std::vector<std::string> class_names;
  std::optional<DetectorLayout> detector;
  LAYERSCOPE_FIELDS(kind, outputs, inferred, labelled, reading, input, class_axis, probabilities, pooled, class_names,
                    detector);

  std::string class_name(int64_t label) const {
    return label >= 0 && label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
  }
};

}  // namespace layerscope
