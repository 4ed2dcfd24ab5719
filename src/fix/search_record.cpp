// How the search measures its steps, and what it keeps of them.

#include <fmt/format.h>

#include "base/text.h"
#include "fix/editor.h"
#include "fix/search.h"

namespace layerscope {
namespace {

constexpr size_t longest_name_in_label = 40;

}  // namespace

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs,
                         const SearchState& state) {
  return {std::move(label),
          costs.cost(*state.model, state.raised),
          accuracy.sqnr_db(),
          accuracy.agreement,
          accuracy.output_noise == 0,
          costs.int8_mac_share(precisions_of(*state.model, state.raised)),
          accuracy.drop()};
}

Search::Search(const SearchTools& tools, SearchState start)
    : tools_(tools),
      state_(std::move(start)),
      curve_{repair_point("start", state_.accuracy, tools.costs, state_)},
      attempts_(std::size(structural_repairs)) {}

bool Search::budget_spent() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  const Budget& budget = tools_.budget;
  return (budget.evaluations && evaluations_ >= *budget.evaluations) ||
         (budget.seconds && elapsed.count() >= *budget.seconds);
}

void Search::evaluate(SearchState& next) {
  next.id = ++evaluations_;
  next.held_out.reset();
  session_.reset();
  next.accuracy = tools_.judge.measure(
      session_.emplace(next.id, tools_.judge.session_for(graph_to_run(*next.model, next.raised))).second);
}

bool Search::carries_over(SearchState& next) {
  const Accuracy& unseen = next.held_out.emplace(tools_.held_out.measure(session_.value().second));
  return excess(pooled(unseen, next.accuracy).noise) < excess(on_all_samples().noise);
}

const Accuracy& Search::held_out() {
  if (state_.held_out) return *state_.held_out;
  if (!session_ || session_->first != state_.id)
    session_.emplace(state_.id, tools_.judge.session_for(graph_to_run(*state_.model, state_.raised)));
  return state_.held_out.emplace(tools_.held_out.measure(session_->second));
}

Change Search::adopt(SearchState next, const std::string& what, const std::vector<size_t>& sites) {
  Change gained{.gain_db = gain_towards({}, state_.accuracy.noise, next.accuracy.noise)};
  gained.gain = gained.gain_db;
  // A metric moves in jumps, so it is taken on all samples.
  const std::optional<Accuracy> before = tools_.goal.has_metric() ? std::optional(on_all_samples()) : std::nullopt;
  state_ = std::move(next);
  if (before) gained.gain = tools_.goal.metric_gain(*before, on_all_samples());
  const std::string& first = state_.model->sites[sites.front()].tensor;
  const std::string where =
      sites.size() == 1 && first.size() <= longest_name_in_label ? first : count_of(sites.size(), "tensor");
  record(fmt::format("{} for {}", replace_all(what, "_", " "), where));
  return gained;
}

void Search::record(const std::string& label) {
  const RepairPoint& point = curve_.emplace_back(repair_point(label, state_.accuracy, tools_.costs, state_));

  const TaskResult* task = worst_task(state_.accuracy.tasks);
  const std::string figure =
      task != nullptr ? drop_name(*task) + " drop of " + drop_text(*task, task->drop.value()) : sqnr_text(point);
  tell(fmt::format("{}, {} at {:.0f}% of the time", printable(label), figure, point.cost));
}

void Search::tell(const std::string& news) const {
  const std::string limit = tools_.budget.evaluations ? fmt::format(" of {}", *tools_.budget.evaluations) : "";
  tools_.progress.message(fmt::format("Evaluation {}{}: {}", evaluations_, limit, news));
}

void Search::go_back(SearchState state) {
  if (state.id == state_.id) return;
  state_ = std::move(state);
  record("back to the best so far");
}

}  // namespace layerscope
