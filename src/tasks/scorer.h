#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "model/graph.h"
#include "tasks/metric.h"

namespace layerscope {

// How wrong a model's outputs are, with each output weighing the same whatever its size or scale.
struct OutputScore {
  std::map<std::string, OutputSums> outputs;
  std::vector<OutputSums> stand_ins;  // Empty unless the scorer has a stand-in of its own.
  LAYERSCOPE_FIELDS(outputs, stand_ins);

  void merge(const OutputScore& other);
  double share() const;  // The mean of the outputs' shares.
  // About how many values that figure rests on. In a confident classifier, one or two make nearly all of the error.
  double effective_values() const;
  // The mean of the stand-ins' shares, or `share` if there are none.
  double task_share() const;
};

// What a few samples settle about a model's outputs.
struct TaskPlan {
  std::vector<Task> tasks;
  Padding padding;
  Notes notes;
  LAYERSCOPE_FIELDS(tasks, padding, notes);
};

// The one judge of outputs: it knows which count, what they mean, and where they are padding. Copies are cheap.
class Scorer {
 public:
  Scorer() : Scorer(Graph()) {}
  explicit Scorer(const Graph& reference, TaskPlan plan = {}, TaskRequest request = {},
                  const std::vector<StateLink>& state = {});

  // The distance between two indices means little, so integers count only in a model that gives nothing else.
  const std::vector<std::string>& outputs() const { return state_->outputs; }
  // Of those, not the ignored ones; but an error in recurrent state spoils later samples, so that counts.
  bool judges(const std::string& output) const;
  const std::vector<Task>& tasks() const { return state_->plan.tasks; }
  // Whether some task weighs an output's values otherwise than its SQNR does.
  bool has_own_stand_in() const;
  const Padding& padding() const { return state_->plan.padding; }

  // Of one sample, without the padding that the inputs in `reference` mark. An output that `target` lacks counts as
  // equal to the reference's.
  OutputScore score(const TensorMap& reference, const TensorMap& target) const;

  // For each task with a built-in metric. The user's own function has none.
  std::vector<OutputSums> stand_ins(const Answers& answers) const;

  // One for each task. It is empty if the target lacks one of the task's outputs.
  std::vector<TaskTally> tally(const Answers& answers) const;
  // Only the first few tasks have previews, which bounds the size of a result.
  bool has_previews(size_t task) const;
  std::optional<Preview> preview(size_t task, const Answers& answers) const;
  // `tallies` holds one for each task, or none.
  std::vector<TaskResult> results(const std::vector<TaskTally>& tallies) const;

 private:
  struct State {
    TaskPlan plan;
    TaskRequest request;
    std::vector<std::string> outputs;
    std::vector<std::string> judged;
    std::vector<std::unique_ptr<Metric>> metrics;  // One for each task.
  };
  std::shared_ptr<const State> state_;
};

void merge_tallies(std::vector<TaskTally>& into, const std::vector<TaskTally>& more);

}  // namespace layerscope
