#include "tasks/infer/infer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "tasks/infer/detector.h"
#include "tasks/infer/one_output.h"

namespace layerscope {
namespace {

bool is_carried_state(const TaskEvidence& evidence, const std::string& output) {
  const auto is_state_input = [](const ValueInfo& input) {
    return mentions(input.name, {"state"}) && !mentions(input.name, {"hidden_state"});
  };
  return std::ranges::count(evidence.state, output, &StateLink::output) > 0 || output.starts_with("present") ||
         mentions(output, {"cache", "past_key"}) ||
         (mentions(output, {"state"}) && !mentions(output, {"hidden_state"}) &&
          std::ranges::any_of(evidence.model.inputs, is_state_input));
}

std::string shapes_of(const TaskEvidence& evidence, const std::vector<std::string>& outputs) {
  constexpr size_t most = 6;
  std::vector<std::string> parts;
  for (const std::string& output : std::span(outputs).first(std::min(outputs.size(), most)))
    parts.push_back("'" + output + "' is " + to_string(evidence.first(output).shape()));
  return join(parts, ", ") + (outputs.size() > most ? ", ..." : "");
}

class TaskFinder {
 public:
  TaskFinder(const TaskEvidence& evidence, Notes& notes)
      : evidence_(evidence), labels_(evidence.request.labels), notes_(notes) {
    for (const ValueInfo& output : evidence.model.outputs) {
      if (evidence.first(output.name).is_numeric()) numeric_.push_back(output.name);
    }
    open_ = numeric_;
  }

  std::vector<Task> find() && {
    const std::optional<TaskKind> for_the_rest = read_flags();
    if (const TaskRequest& request = evidence_.request; !request.metric_name.empty())
      tasks_.push_back({.kind = TaskKind::custom,
                        .outputs = numeric_,
                        .labelled = labels_.kind == LabelKind::classes,
                        .reading = request.metric_name,
                        .input = evidence_.picture_input()});
    for (const auto& [kind, outputs] : named_) add_named(kind, outputs, true);
    std::vector<std::string> state = open_;
    std::erase_if(state, [&](const std::string& output) { return !is_carried_state(evidence_, output); });
    if (!state.empty() && state.size() < numeric_.size())
      add({.kind = TaskKind::ignore, .outputs = state, .inferred = true, .reading = "state or cache"});
    if (for_the_rest) {
      add_named(*for_the_rest, std::vector(open_), false);
    } else {
      guess_the_rest();
    }
    give_labels();
    std::ranges::stable_partition(tasks_, [](const Task& task) { return task.kind != TaskKind::ignore; });
    return std::move(tasks_);
  }

 private:
  // Returns the kind that was given without an output.
  std::optional<TaskKind> read_flags() {
    std::optional<TaskKind> for_the_rest;
    std::map<std::string, TaskKind> kinds;
    for (const std::string& text : evidence_.request.named) {
      const size_t equals = text.rfind('=');
      TaskKind kind{};
      if (!parse_name(to_lower(trim(std::string_view(text).substr(equals + 1))), kind) || kind == TaskKind::custom)
        fail("--task {}: expected classify, detect, segment, embed, tokens, signal or ignore, alone or after OUTPUT=",
             text);
      if (equals == std::string::npos) {
        if (for_the_rest.value_or(kind) != kind)
          fail("--task {}: two kinds are given for all outputs; write OUTPUT=KIND", text);
        for_the_rest = kind;
        continue;
      }
      const std::string pattern = text.substr(0, equals);
      const auto matches = [&](const std::string& output) { return output == pattern || glob_match(pattern, output); };
      if (std::ranges::none_of(numeric_, matches))
        fail("--task {}: {} has no such output; it has {}", text, evidence_.model.origin, list_some(numeric_, 12));
      for (const std::string& output : numeric_) {
        if (matches(output)) kinds[output] = kind;
      }
    }
    for (const std::string& output : numeric_) {
      if (kinds.contains(output)) named_[kinds.at(output)].push_back(output);
    }
    return for_the_rest;
  }

  void add(Task task) {
    std::erase_if(open_, [&](const std::string& output) { return std::ranges::count(task.outputs, output) > 0; });
    tasks_.push_back(std::move(task));
  }

  // Unless `each` must be of that kind, one that can be is enough.
  void add_named(TaskKind kind, const std::vector<std::string>& outputs, bool each) {
    if (kind == TaskKind::ignore) return add({.kind = kind, .outputs = outputs});
    if (kind == TaskKind::detect) {
      std::optional<Task> task = infer_detector(evidence_, outputs, notes_);
      if (!task) fail("--task detect: {}", why_no_detector(outputs));
      return add(*task);
    }
    std::vector<std::string> unfit;
    for (const std::string& output : outputs) {
      const std::optional<Task> task = task_of_output(evidence_, output, kind);
      if (task) add(*task);
      if (!task) unfit.push_back(output);
    }
    if (!unfit.empty() && (each || unfit.size() == outputs.size()))
      fail("--task {}: {}, which does not fit that task; see docs/tasks.md for the shapes that do", kind,
           shapes_of(evidence_, unfit));
  }

  std::string why_no_detector(const std::vector<std::string>& outputs) const {
    if (evidence_.picture_input().empty())
      return "the model has no input that is one picture, so its outputs are not read as boxes";
    return "found no boxes in the outputs (" + shapes_of(evidence_, outputs) +
           "). Known are YOLOv8's and YOLOv5's layouts, separate boxes and scores, and lists after NMS, all with the "
           "boxes decoded. For others, pass metric= in Python";
  }

  void guess_the_rest() {
    if (std::optional<Task> task = infer_detector(evidence_, open_, notes_)) {
      task->inferred = true;
      add(*task);
    }
    for (const std::string& output : std::vector(open_)) {
      const std::optional<TaskKind> kind = guess_kind(evidence_, output);
      std::optional<Task> task = kind ? task_of_output(evidence_, output, *kind) : std::nullopt;
      if (!task) continue;
      task->inferred = true;
      add(*task);
    }
  }

  // Labels go to the first task of their kind, or else make one of the first output that can be and was not named.
  bool label_one(TaskKind kind) {
    const auto fits = [&](const Task& task) {
      const Tensor& value = evidence_.first(task.outputs.front());
      return task.kind == kind &&
             (kind != TaskKind::classify || without_ones(value.shape()).size() <= (is_float(value.dtype()) ? 1 : 0));
    };
    if (const auto task = std::ranges::find_if(tasks_, fits); task != tasks_.end()) return task->labelled = true;
    std::vector<std::string> candidates = open_;
    for (const Task& task : tasks_) {
      if (task.inferred && task.kind != TaskKind::ignore && task.kind != TaskKind::detect)
        candidates.push_back(task.outputs.front());
    }
    for (const std::string& output : candidates) {
      std::optional<Task> task = task_of_output(evidence_, output, kind);
      if (!task || !fits(*task)) continue;
      std::erase_if(tasks_, [&](const Task& guess) { return guess.inferred && guess.outputs == task->outputs; });
      task->inferred = task->labelled = true;
      add(*task);
      return true;
    }
    return false;
  }

  void give_labels() {
    std::vector<std::string> found;
    for (const Task& task : tasks_) {
      if (task.kind != TaskKind::ignore && task.kind != TaskKind::custom)
        found.push_back(fmt::format("'{}' is read as {}", task.outputs.front(), task.kind));
    }
    const std::string outputs = found.empty() ? shapes_of(evidence_, numeric_) : found.front();
    if (labels_.kind == LabelKind::boxes && std::ranges::count(tasks_, TaskKind::detect, &Task::kind) == 0)
      fail("{}: holds boxes, but {}", labels_.origin, found.empty() ? why_no_detector(numeric_) : outputs);
    if (labels_.kind == LabelKind::arrays) {
      const bool are_masks = extension_of(labels_.samples.front().array) == ".png" ||
                             !is_float(read_label_array(labels_.samples.front().array).dtype());
      if (!label_one(are_masks ? TaskKind::segment : TaskKind::signal))
        fail("{}: holds {}, but {}. If that is wrong, set it with --task", labels_.origin,
             are_masks ? "masks" : "clean signals", outputs);
    }
    const TaskRequest& request = evidence_.request;
    if (labels_.kind != LabelKind::classes || label_one(TaskKind::classify) || !request.metric_name.empty()) return;
    const std::string why =
        fmt::format("no output is one vector of class scores: {}. Boxes need COCO's JSON, and masks a folder", outputs);
    if (request.gated || !request.named.empty()) fail("{}: holds classes, but {}", labels_.origin, why);
    notes_.gap("the labels were not used: {}", why);
  }

  const TaskEvidence& evidence_;
  const Labels& labels_;
  Notes& notes_;
  std::vector<std::string> numeric_;
  std::vector<std::string> open_;
  std::map<TaskKind, std::vector<std::string>> named_;
  std::vector<Task> tasks_;
};

}  // namespace

std::vector<Task> infer_tasks(const TaskEvidence& evidence, Notes& notes) { return TaskFinder(evidence, notes).find(); }

bool needs_more_samples(const TaskEvidence& evidence) {
  constexpr size_t enough = 8;
  if (evidence.samples.size() >= enough || !evidence.state.empty() || evidence.picture_input().empty()) return false;
  const TaskRequest unlabelled;
  std::vector<std::string> outputs;
  for (const ValueInfo& output : evidence.model.outputs) {
    if (evidence.first(output.name).is_numeric()) outputs.push_back(output.name);
  }
  Notes unused;
  const std::optional<Task> task =
      infer_detector({evidence.model, evidence.state, unlabelled, evidence.samples}, outputs, unused);
  return task && std::ranges::all_of(evidence.samples, [&](const TensorMap& sample) {
           return BoxReader(*task->detector, sample, 1, 1).candidates(confident_score).empty();
         });
}

}  // namespace layerscope
