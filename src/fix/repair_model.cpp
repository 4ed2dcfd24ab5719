#include "fix/repair_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "fix/branches.h"
#include "fix/changes.h"
#include "fix/default_run.h"
#include "fix/editor.h"
#include "fix/obstacles.h"
#include "runtime/saturation.h"

namespace layerscope {
namespace {

// The held-out samples are run once the search samples come this near to the goal, and otherwise every few steps.
constexpr double near_db = 1.5;
constexpr int most_steps_unchecked = 3;
// A step must gain this much to be worth its cost in a search that misses its goal.
constexpr double least_progress_db = 0.25;
// After this many without, it is worth a run to see how far any change could get.
constexpr int most_idle_steps = 3;
// Agreement, or a metric, tells nothing of how much accuracy there is to spare, so this much is tried.
constexpr double metric_surplus_db = 1.5;
// Trimming leaves this much, as a step that just meets the goal on paper misses it every other time.
constexpr double kept_surplus_db = 0.3;
constexpr int most_trims = 3;
// Further steps for the sake of the default run.
constexpr int most_default_misses = 2;
constexpr const char* runtime_profile = "onnxruntime";
// Twice the noise: more than fused kernels' other rounding explains.
constexpr double notable_noise_factor = 2;
// More than chance explains, even where one sample makes all of the noise.
constexpr double broken_noise_factor = 30;

bool is_worse(const DefaultRun& run, const Accuracy& exact, double factor = notable_noise_factor) {
  return !run.accuracy || run.accuracy->worst_noise() > factor * exact.worst_noise() + no_noise;
}

std::string figure_text(const Accuracy& accuracy, const Goal& goal) {
  const Figure sqnr_db = accuracy.sqnr_db();
  std::string text = sqnr_db ? fixed(*sqnr_db, 1) + " dB" : (accuracy.output_noise == 0 ? "no error" : "NaN or Inf");
  if (const TaskResult* task = worst_task(accuracy.tasks); task != nullptr && accuracy.output_noise < broken_noise) {
    const std::string drop = task->reference
                                 ? fmt::format("{} {}", task->metric, metric_text(*task, *task->target))
                                 : fmt::format("{}% of the decisions flipped", metric_text(*task, *task->drop));
    text = goal.min_sqnr_db ? text + " with " + drop : drop;
  }
  if (goal.min_agreement && accuracy.agreement)
    text += fmt::format(" with {:.1f}% top-1 agreement", 100 * *accuracy.agreement);
  return text;
}

Graph whole_model(const Graph& edited) {
  std::optional<Graph> whole = with_all_branches(edited);
  if (!whole) fail("{}: cannot put the repairs back into the model's branches", edited.origin);
  return std::move(*whole);
}

std::string gain_unit(const Goal& goal, const Accuracy& accuracy) {
  if (const TaskResult* task = worst_task(accuracy.tasks); goal.max_drop && task != nullptr) return drop_name(*task);
  return goal.min_agreement ? "top-1" : "dB";
}

class Repairer {
 public:
  explicit Repairer(const RepairRequest& request)
      : request_(request),
        goal_(request.goal),
        costs_(*request.model,
               request.destination == Destination::runtime ? load_profile(runtime_profile) : request.rules.device,
               request.known_us),
        search_({*request.search, *request.held_out, costs_, request.rules, goal_, request.budget, *request.progress},
                {.model = request.model, .accuracy = request.search_start, .held_out = request.held_out_start}),
        all_before_(all()) {}

  RepairedModel run() && {
    Repair& repair = result_.repair;
    repair = {.min_sqnr_db = goal_.min_sqnr_db,
              .min_agreement = goal_.min_agreement,
              .max_drop = goal_.max_drop,
              .cost_unit = "% of the starting model's estimated time",
              .gain_unit = gain_unit(goal_, all_before_),
              .before = repair_point("before", request_.held_out_start, costs_, state()),
              .findings = request_.rules.findings};
    const std::optional<std::string> obstacle = improve();
    repair.goal_met = !obstacle && goal_.is_met_by(all());
    repair.after = repair_point("after", search_.held_out(), costs_, state());
    repair.changes = list_changes(state(), costs_);
    repair.layers_changed = count_changed_layers(*state().model, state().raised);
    repair.curve = search_.curve();
    repair.evaluations = search_.evaluations();
    repair.budget_spent = search_.budget_spent();
    repair.verdict = obstacle ? *obstacle : verdict();
    check_default_run();
    if (repair.goal_met && !goal_.is_met_by(search_.held_out())) note_held_out_shortfall();
    if (const Accuracy accuracy = all(); repair.max_drop && worst_task(accuracy.tasks) != nullptr)
      result_.notes.fact("With the fixed model, on all samples, {}.", describe_task(*worst_task(accuracy.tasks)));
    result_.graph = saved().whole;
    result_.inlined_graph = saved().graph;
    result_.model = state().model;
    result_.raised = state().raised;
    return std::move(result_);
  }

 private:
  // A state as it would be saved, and its default run on the held-out samples.
  struct Saved {
    int64_t id = 0;
    Graph graph;
    Graph whole;
    DefaultRun run;
    std::optional<Accuracy> on_all_samples;

    Saved(const SearchState& state, const Judge& held_out)
        : id(state.id),
          graph(graph_to_save(*state.model, state.raised)),
          whole(whole_model(graph)),
          run(whole, held_out) {}
  };

  const SearchState& state() const { return search_.state(); }
  Accuracy all() { return search_.on_all_samples(); }
  Saved& saved() { return saved_ && saved_->id == state().id ? *saved_ : saved_.emplace(state(), *request_.held_out); }
  const DefaultRun& starting_run() {
    return starting_run_ ? *starting_run_
                         : starting_run_.emplace(whole_model(graph_to_save(*request_.model, {})), *request_.held_out);
  }

  // The goal for the search samples, as they stand for all.
  Goal aim() {
    Goal aim = goal_;
    const Noise noise = all().noise;
    for (size_t i = 0; i < noise.size(); ++i)
      aim.factors.push_back((noise[i] + no_noise) / (state().accuracy.noise[i] + no_noise));
    return aim;
  }

  // Fused kernels round a little differently, which can tip a goal. What they do wrong, no repair mends.
  bool misses_by_default() {
    Saved& now = saved();
    if (request_.destination != Destination::runtime || is_worse(now.run, search_.held_out())) return false;
    if (!now.on_all_samples)
      now.on_all_samples = pooled(now.run.accuracy.value(), request_.search->measure(now.run.session.value()));
    return !goal_.is_met_by(*now.on_all_samples);
  }

  bool is_done() {
    if (!goal_.is_met_by(all())) return false;
    return request_.destination != Destination::runtime || default_misses_ >= most_default_misses ||
           !misses_by_default();
  }

  // The model with every site in float is the best that any search can reach.
  struct Ceiling {
    Accuracy accuracy;
    std::optional<std::string> obstacle;  // Set if that misses the goal.
  };
  const Ceiling& ceiling() {
    if (ceiling_) return *ceiling_;
    const Graph graph = graph_to_run(*request_.model, all_in_float(*request_.model));
    const Session session = request_.search->session_for(graph);
    Ceiling& found = ceiling_.emplace(pooled(request_.held_out->measure(session), request_.search->measure(session)));
    if (!goal_.is_met_by(found.accuracy))
      found.obstacle = obstacle_beyond_sites(graph, figure_text(found.accuracy, goal_));
    return found;
  }

  bool is_at_a_low_ceiling() {
    return ceiling().obstacle && ceiling().accuracy.worst_noise() * notable_noise_factor >= all().worst_noise();
  }

  // Returns why nothing was tried, if it could not have helped.
  std::optional<std::string> improve() {
    const std::vector<Finding>& findings = request_.rules.findings;
    // A simulation can meet the goal that the device misses.
    if (goal_.is_met_by(all_before_) && !request_.findings_from_device) return std::nullopt;
    if (auto obstacle = obstacle_in_findings(findings, request_.findings_from_device)) return obstacle;
    search_.follow_findings(aim());
    if (is_done()) return std::nullopt;
    if ((request_.model->sites.empty() || std::ranges::any_of(findings, is_kernel_fault)) && is_at_a_low_ceiling())
      return ceiling().obstacle;
    if (reach_goal()) trim();
    return std::nullopt;
  }

  // On a miss, it goes back to the best that it found.
  bool reach_goal() {
    const SearchState start = state();
    const Noise start_noise = all().noise;
    std::optional<SearchState> best;
    std::optional<SearchState> met;  // By ONNX's arithmetic only.
    Goal goal = aim();
    int unchecked = 0;
    int idle = 0;
    while (search_.step(goal)) {
      const Accuracy& now = state().accuracy;
      const Accuracy& to_beat = best ? best->accuracy : start.accuracy;
      const bool gains = gain_towards(steering_goal(goal, to_beat), to_beat.noise, now.noise) >= least_progress_db;
      idle = gains ? 0 : idle + 1;
      if (gains) best = state();
      if (idle >= most_idle_steps && is_at_a_low_ceiling()) break;
      if (goal.min_sqnr_db && goal.shortfall_db(now.noise) > near_db && ++unchecked <= most_steps_unchecked) continue;
      unchecked = 0;
      if (is_done()) return true;
      if (goal_.is_met_by(all())) {
        met = state();
        ++default_misses_;
      }
      goal = aim();
    }
    search_.go_back(met.value_or(best.value_or(start)));
    if (!goal_.is_met_by(all()) && excess(all().noise) >= excess(start_noise)) search_.go_back(start);
    return false;
  }

  // Gives up the accuracy that the goal has to spare. After a try that goes too far, it takes back half as many edits.
  void trim() {
    size_t most = state().raised.size();
    for (int tries = 0; tries < most_trims; ++tries) {
      Goal lower{.min_sqnr_db = goal_.min_sqnr_db, .factors = aim().factors};
      if (lower.min_sqnr_db) *lower.min_sqnr_db += kept_surplus_db;
      if (goal_.has_metric())
        lower.min_sqnr_db = std::max(lower.min_sqnr_db, Figure(-noise_db(all().worst_noise()) - metric_surplus_db));
      const SearchState before = state();
      const size_t dropped = search_.trim(lower, most);
      if (dropped == 0) return;
      const bool is_far_off =
          goal_.min_sqnr_db && lower.shortfall_db(state().accuracy.noise) > near_db && !goal_.has_metric();
      if (!is_far_off && is_done()) continue;
      most = dropped / 2;
      search_.go_back(before);
    }
  }

  std::string verdict() {
    const Repair& repair = result_.repair;
    const auto progress = [&](const Accuracy& from, const Accuracy& to) {
      const std::string reached = figure_text(to, goal_);
      return repair.changes.empty() ? reached : fmt::format("from {} to {}", figure_text(from, goal_), reached);
    };
    const std::string change =
        fmt::format("{} changed: {} on all samples, and {} on the held-out ones",
                    count_of(static_cast<size_t>(repair.layers_changed), "layer"), progress(all_before_, all()),
                    progress(request_.held_out_start, search_.held_out()));
    if (repair.goal_met) return fmt::format("The goal is met with {}.", change);
    const bool is_bounded = request_.rules.widest != Precision::float32 || request_.rules.converter_finds_ranges();
    std::string why = is_bounded ? "No further change is allowed by the profile and --max-bits."
                                 : "No further change gains, short of the float model itself.";
    why = repair.budget_spent ? "The budget is spent; raise --budget to go on." : ceiling().obstacle.value_or(why);
    return fmt::format("The goal was missed. The best so far has {}. {}", change, why);
  }

  void note_held_out_shortfall() {
    result_.notes.gap(
        "The goal holds on all samples together, but not on the {} held out, with {}. New data may fall short too; "
        "to be safer, give more samples or a higher goal.",
        search_.held_out().samples.size(), figure_text(search_.held_out(), goal_));
  }

  // The default run is of no use. That is a miss, unless the user has that trouble already.
  void disclaim_default_run() {
    Repair& repair = result_.repair;
    if (!repair.goal_met) return;
    repair.goal_met = is_worse(starting_run(), request_.held_out_start);
    repair.verdict += repair.goal_met
                          ? " That does not hold in ONNX Runtime's default run, which fails the starting model too."
                          : " But it counts as a miss, as that does not hold in ONNX Runtime's default run.";
  }

  void check_default_run() {
    Repair& repair = result_.repair;
    const DefaultRun& run = saved().run;
    if (!run.accuracy) {
      result_.notes.gap("With its default options, ONNX Runtime cannot run the fixed model: {}", run.failure);
      disclaim_default_run();
      return;
    }
    RepairPoint& point = repair.default_run.emplace(repair_point("default run", *run.accuracy, costs_, state()));
    if (request_.destination == Destination::runtime && request_.timing && !repair.changes.empty())
      point.measured_cost = time_beside(starting_run(), run, request_.held_out->stream());
    if (is_worse(run, search_.held_out())) {
      if (offer_seven_bits(*run.accuracy)) return;
      result_.notes.gap(
          "With its default options, ONNX Runtime on this CPU gives only {}. `inspect` of the fixed model looks for "
          "the cause.",
          figure_text(*run.accuracy, goal_));
      if (request_.destination == Destination::runtime && is_worse(run, search_.held_out(), broken_noise_factor))
        disclaim_default_run();
    } else if (repair.goal_met && misses_by_default()) {
      result_.notes.gap(
          "With ONNX Runtime's fused kernels, which round a little differently, the goal is missed: {} on all samples.",
          figure_text(saved().on_all_samples.value(), goal_));
    }
  }

  bool offer_seven_bits(const Accuracy& fused) {
    if (!integer_kernels_saturate()) return false;
    Graph graph = whole_model(graph_to_save(*state().model, with_seven_bit_weights(*state().model, state().raised)));
    const Accuracy narrowed = DefaultRun(graph, *request_.held_out).accuracy.value_or(fused);
    if (notable_noise_factor * narrowed.worst_noise() > fused.worst_noise()) return false;
    result_.seven_bit_graph = std::move(graph);
    result_.notes.gap(
        "This CPU's fused 8-bit kernels saturate. If the model is to run on such a CPU, use "
        "fixed_7bit.onnx, whose 7-bit weights give {} in the default run.",
        figure_text(narrowed, goal_));
    return true;
  }

  const RepairRequest& request_;
  const Goal& goal_;
  CostModel costs_;
  Search search_;
  Accuracy all_before_;
  std::optional<Saved> saved_;
  std::optional<DefaultRun> starting_run_;
  int default_misses_ = 0;
  std::optional<Ceiling> ceiling_;
  RepairedModel result_;
};

}  // namespace

RepairedModel repair_model(const RepairRequest& request) { return Repairer(request).run(); }

}  // namespace layerscope
