#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "stats/figures.h"

namespace layerscope {

// `custom` is the user's own function.
LAYERSCOPE_ENUM(TaskKind, classify, detect, segment, embed, tokens, signal, ignore, custom)

// A box in the pixels of the model's input.
struct Detection {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  float score = 1;
  int64_t label = 0;
  LAYERSCOPE_FIELDS(left, top, right, bottom, score, label);
};

// What one side made of a sample. Pictures are `data:` URLs.
struct SidePreview {
  std::optional<std::string> picture;  // In place of the input's.
  std::optional<std::string> overlay;  // On top of it.
  std::vector<Detection> boxes;
  LAYERSCOPE_FIELDS(picture, overlay, boxes);
};

// A sample as its user would see it.
struct Preview {
  std::optional<std::string> input;
  int64_t height = 0;  // Of the space that the boxes lie in.
  int64_t width = 0;
  SidePreview reference;
  SidePreview target;
  LAYERSCOPE_FIELDS(input, height, width, reference, target);
};

struct ChangedSample {
  int64_t index = 0;
  std::string name;
  double change = 0;  // Only orders the samples of one task.
  std::string description;
  std::optional<Preview> preview;
  LAYERSCOPE_FIELDS(index, name, change, description, preview);
};

// The metric of one class. The counts are of a detector's confident boxes, against the reference's.
struct ClassResult {
  int64_t label = 0;
  std::string name;
  Figure reference;
  Figure target;
  std::optional<int64_t> lost;
  std::optional<int64_t> gained;
  std::optional<int64_t> moved;
  Figure moved_pixels;  // The mean, over the moved boxes, of the furthest that an edge went.
  LAYERSCOPE_FIELDS(label, name, reference, target, lost, gained, moved, moved_pixels);
};

// How the two sides do by the metric that some outputs are made for. docs/tasks.md defines each.
struct TaskResult {
  TaskKind kind = TaskKind::ignore;
  std::vector<std::string> outputs;
  std::string metric;
  bool labelled = false;  // If not, the reference's own answers are the truth.
  Figure reference;
  Figure target;
  Figure drop;                         // What `--max-drop` judges.
  std::optional<ValueRange> interval;  // Of the drop, at 95%. Where there is no drop, of the target's figure.
  int64_t samples = 0;
  bool inferred = false;
  std::string reading;  // How the outputs were read, in words.
  std::map<std::string, double> details;
  std::vector<ClassResult> classes;
  std::vector<ChangedSample> changed;  // Most first.
  LAYERSCOPE_FIELDS(kind, outputs, metric, labelled, reference, target, drop, interval, samples, inferred, reading,
                    details, classes, changed);
};

// The tasks that verdicts, gates and goals go by. Beside the user's own metric, a guess does not count.
std::vector<const TaskResult*> judged_tasks(const std::vector<TaskResult>& tasks);
// Of those, the one that lost most. Null if none has a drop.
const TaskResult* worst_task(const std::vector<TaskResult>& tasks);
// Whether an output's task is `ignore`.
bool is_ignored(const std::vector<TaskResult>& tasks, const std::string& output);

// A figure of the task, without its unit, and a difference between two, with it.
std::string metric_text(const TaskResult& task, double value);
std::string drop_text(const TaskResult& task, double drop);
// What the drop is in: the metric, or the agreement of a signal's decisions where it has no labels.
std::string drop_name(const TaskResult& task);
// "mAP falls from 77.3 to 68.8 (by 8.5 points; 95% interval 5.9 to 11.0)".
std::string describe_task(const TaskResult& task);

}  // namespace layerscope
