#include "fix/repair_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "fix/changes.h"
#include "fix/obstacles.h"

namespace layerscope {
namespace {

// The held-out samples are run once the search samples come this near to the goal, and otherwise every few steps.
constexpr double near_db = 1.5;
constexpr int most_steps_unchecked = 3;
// A step must gain this much to be worth its cost in a search that misses its goal.
constexpr double least_progress_db = 0.25;
// Agreement, or a metric, tells nothing of how much accuracy there is to spare, so this much is tried.
constexpr double agreement_surplus_db = 1.5;
constexpr int most_trims = 5;
// Twice the noise: more than fused kernels' other rounding explains.
constexpr double notable_noise_factor = 2;

std::string figure_text(const Accuracy& accuracy, const Goal& goal) {
  const Figure sqnr_db = accuracy.sqnr_db();
  std::string text =
      sqnr_db ? fmt::format("{:.1f} dB", *sqnr_db) : (accuracy.output_noise == 0 ? "no error" : "NaN or Inf");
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

class Repairer {
 public:
  explicit Repairer(const RepairRequest& request)
      : request_(request),
        model_(*request.model),
        costs_(model_, *request.profile, request.known_us),
        search_(model_, *request.search, request.search_start, costs_, request.options, *request.progress),
        held_out_(request.held_out_start),
        all_before_(all()) {}

  RepairedModel run() && {
    Repair& repair = result_.repair;
    repair = {.min_sqnr_db = request_.goal.min_sqnr_db,
              .min_agreement = request_.goal.min_agreement,
              .max_drop = request_.goal.max_drop,
              .cost_unit = "% of the starting model's estimated time",
              .before = repair_point("before", held_out_, costs_, {}),
              .findings = request_.options.proposals.findings};
    const std::optional<std::string> obstacle = improve();
    result_.edits = search_.edits();
    result_.graph = apply_edits_in_standard_form(model_, result_.edits);
    repair.goal_met = !obstacle && is_done();
    repair.after = repair_point("after", held_out_, costs_, result_.edits);
    repair.changes = describe_changes(model_, search_, costs_);
    repair.layers_changed = count_changed_layers(model_, result_.edits);
    repair.curve = search_.curve();
    repair.evaluations = search_.evaluations();
    repair.budget_spent = search_.budget_spent();
    repair.verdict = obstacle ? *obstacle : verdict();
    if (repair.goal_met && !request_.goal.is_met_by(held_out_)) note_held_out_shortfall();
    if (repair.max_drop) note_metric();
    check_default_run();
    return std::move(result_);
  }

 private:
  struct Checkpoint {
    SearchState search;
    Accuracy held_out;
  };

  // These four hold only while the held-out samples have been run with the search's present edits.
  Accuracy all() const { return pooled(held_out_, search_.accuracy()); }
  bool is_done() const { return request_.goal.is_met_by(all()); }
  Checkpoint checkpoint() const { return {search_.state(), held_out_}; }
  // The goal for the search samples, as they stand for all.
  Goal aim() const {
    Goal aim = request_.goal;
    const Noise noise = all().noise;
    for (size_t i = 0; i < noise.size(); ++i)
      aim.factors.push_back((noise[i] + no_noise) / (search_.accuracy().noise[i] + no_noise));
    return aim;
  }

  void measure_held_out() {
    if (changed_sites(measured_edits_, search_.edits()).empty()) return;
    measured_edits_ = search_.edits();
    held_out_ = search_.measure_with(*request_.held_out);
  }

  void restore(const Checkpoint& checkpoint) {
    search_.go_back(checkpoint.search);
    measured_edits_ = search_.edits();
    held_out_ = checkpoint.held_out;
  }

  // The model with every site in float is the best that any search can reach.
  struct Ceiling {
    Accuracy accuracy;
    std::optional<std::string> obstacle;  // Set if that misses the goal.
  };
  const Ceiling& ceiling() {
    if (ceiling_) return *ceiling_;
    const Graph graph = apply_edits(model_, all_in_float(model_));
    const Session session = request_.search->session_for(graph);
    Ceiling& found = ceiling_.emplace(pooled(request_.held_out->measure(session), request_.search->measure(session)));
    if (!request_.goal.is_met_by(found.accuracy))
      found.obstacle = obstacle_beyond_sites(graph, figure_text(found.accuracy, request_.goal));
    return found;
  }

  // Returns why nothing was tried, if it could not have helped.
  std::optional<std::string> improve() {
    const std::vector<Finding>& findings = request_.options.proposals.findings;
    // A simulation can meet the goal that the device misses.
    if (is_done() && !request_.findings_from_device) return std::nullopt;
    if (auto obstacle = obstacle_in_findings(findings, request_.findings_from_device)) return obstacle;
    search_.follow_findings(aim());
    measure_held_out();
    if (is_done()) return std::nullopt;
    if (model_.sites.empty() || std::ranges::any_of(findings, is_kernel_fault)) {
      const bool gains_little = ceiling().accuracy.worst_noise() * notable_noise_factor >= all().worst_noise();
      if (ceiling().obstacle && gains_little) return ceiling().obstacle;
    }
    if (reach_goal()) trim();
    return std::nullopt;
  }

  // On a miss, it goes back to the best that it found.
  bool reach_goal() {
    const Checkpoint start = checkpoint();
    const Noise start_noise = all().noise;
    std::optional<SearchState> best;
    Goal goal = aim();
    int unchecked = 0;
    while (search_.step(goal)) {
      const Accuracy& now = search_.accuracy();
      const Accuracy& to_beat = best ? best->accuracy : start.search.accuracy;
      if (gain_towards(steering_goal(goal, to_beat), to_beat.noise, now.noise) >= least_progress_db)
        best = search_.state();
      if (goal.min_sqnr_db && goal.shortfall_db(now.noise) > near_db && ++unchecked <= most_steps_unchecked) continue;
      unchecked = 0;
      measure_held_out();
      if (is_done()) return true;
      goal = aim();
    }
    if (best) {
      search_.go_back(*best);
      measure_held_out();
    }
    if (!best || (!is_done() && excess(all().noise) >= excess(start_noise))) restore(start);
    return false;
  }

  // Gives up the accuracy that the goal has to spare. After a try that goes too far, it takes back half as many edits.
  void trim() {
    size_t most = search_.edits().size();
    for (int tries = 0; tries < most_trims; ++tries) {
      const Checkpoint before = checkpoint();
      Goal lower{.min_sqnr_db = request_.goal.min_sqnr_db, .factors = aim().factors};
      if (request_.goal.min_agreement || request_.goal.max_drop)
        lower.min_sqnr_db = std::max(lower.min_sqnr_db, Figure(-noise_db(all().worst_noise()) - agreement_surplus_db));
      if (!search_.trim(lower, most)) return;
      measure_held_out();
      if (is_done()) continue;
      most = changed_sites(before.search.edits, search_.edits()).size() / 2;
      restore(before);
    }
  }

  std::string verdict() {
    const Repair& repair = result_.repair;
    const auto progress = [&](const Accuracy& from, const Accuracy& to) {
      const std::string reached = figure_text(to, request_.goal);
      return repair.changes.empty() ? reached : fmt::format("from {} to {}", figure_text(from, request_.goal), reached);
    };
    const std::string change = fmt::format("{} changed: {} on all samples, and {} on the held-out ones",
                                           count_of(static_cast<size_t>(repair.layers_changed), "layer"),
                                           progress(all_before_, all()), progress(request_.held_out_start, held_out_));
    if (repair.goal_met) return fmt::format("The goal is met with {}.", change);
    const std::vector<Precision>& wider = request_.options.wider_precisions;
    std::string why = "No further change gains, short of the float model itself.";
    if (wider.empty() || wider.back() != Precision::float32)
      why = "No further change is allowed by the profile and --max-bits.";
    why = repair.budget_spent ? "The budget is spent; raise --budget to go on." : ceiling().obstacle.value_or(why);
    return fmt::format("The goal was missed. The best so far has {}. {}", change, why);
  }

  void note_held_out_shortfall() {
    result_.notes.gap(
        "The goal holds on all samples together, but not on the {} held out, with {}. New data may fall short too; "
        "to be safer, give more samples or a higher goal.",
        held_out_.samples.size(), figure_text(held_out_, request_.goal));
  }

  void note_metric() {
    const Accuracy accuracy = all();
    if (const TaskResult* task = worst_task(accuracy.tasks))
      result_.notes.fact("With the fixed model, on all samples, {}.", describe_task(*task));
    if (!request_.goal.min_sqnr_db && !result_.repair.changes.empty())
      result_.notes.fact(
          "The gains in decibels are those of a smooth stand-in for the metric, which guided the search.");
  }

  void check_default_run() {
    try {
      const Accuracy fused = request_.held_out->measure(result_.graph, {.optimize = true});
      result_.repair.default_run = repair_point("default run", fused, costs_, result_.edits);
      if (fused.worst_noise() > notable_noise_factor * held_out_.worst_noise()) offer_seven_bits(fused);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      result_.notes.gap("The fixed model runs only with optimisations off. With them: {}", error.what());
    }
  }

  void offer_seven_bits(const Accuracy& fused) {
    Edits edits = result_.edits;
    for (const Product& product : model_.products) {
      if (!product.weights.site || precision_at(edits, product.weights) != Precision::int8) continue;
      const Site& site = model_.sites[*product.weights.site];
      if (!site.weight || site.encoding.dtype != DType::i8 || site.encoding.block_size != 0) continue;
      WeightRule rule =
          edits.contains(*product.weights.site) ? edits.at(*product.weights.site).rule : rule_like(site, model_.scales);
      rule.seven_bits = true;
      edits[*product.weights.site] = {.kind = change_kind::weights, .rule = rule};
    }
    Graph graph = apply_edits_in_standard_form(model_, edits);
    const Accuracy narrowed = request_.held_out->measure(graph, {.optimize = true});
    if (notable_noise_factor * narrowed.worst_noise() > fused.worst_noise()) return;
    result_.seven_bit_graph = std::move(graph);
    result_.notes.gap(
        "This CPU's fused 8-bit kernels saturate. If the model is to run on such a CPU, use "
        "fixed_7bit.onnx, whose 7-bit weights give {} in the default run.",
        figure_text(narrowed, request_.goal));
  }

  const RepairRequest& request_;
  const EditableModel& model_;
  CostModel costs_;
  Search search_;
  Accuracy held_out_;
  Edits measured_edits_;  // Those that `held_out_` is of.
  Accuracy all_before_;
  std::optional<Ceiling> ceiling_;
  RepairedModel result_;
};

}  // namespace

RepairedModel repair_model(const RepairRequest& request) { return Repairer(request).run(); }

}  // namespace layerscope
