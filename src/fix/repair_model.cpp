#include "fix/repair_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "fix/changes.h"

namespace layerscope {
namespace {

// While the goal is missed, each round of the search aims higher by what is lacking and a little more.
constexpr int most_rounds = 6;
constexpr double aim_margin_db = 0.3;
constexpr double agreement_step_db = 3;
constexpr double least_surplus_db = 1.5;
// Twice the noise: more than fused kernels' other rounding explains.
constexpr double notable_noise_factor = 2;

std::string figure_text(const RepairPoint& point, const Goal& goal) {
  std::string text = point.sqnr_db     ? fmt::format("{:.1f} dB", *point.sqnr_db)
                     : point.identical ? "no error"
                                       : "NaN or Inf";
  if (goal.min_agreement && point.agreement)
    text += fmt::format(" with {:.1f}% top-1 agreement", 100 * *point.agreement);
  return text;
}

bool is_kernel_fault(const Finding& finding) {
  return finding.cause == cause::mismatch || finding.cause == cause::runtime || finding.pattern == pattern::wraparound;
}

class Repairer {
 public:
  explicit Repairer(const RepairRequest& request)
      : request_(request),
        model_(*request.model),
        costs_(model_, *request.profile, request.known_us),
        search_(model_, *request.search, costs_, request.options, *request.progress),
        held_out_(request.held_out->measure(model_.graph)),
        all_before_(repair_point("", pooled(held_out_, search_.accuracy()), costs_, {})) {}

  RepairedModel run() && {
    Repair& repair = result_.repair;
    repair = {.min_sqnr_db = request_.goal.min_sqnr_db,
              .min_agreement = request_.goal.min_agreement,
              .cost_unit = "% of the starting model's estimated time",
              .before = repair_point("before", held_out_, costs_, {}),
              .findings = request_.options.proposals.findings};
    std::optional<std::string> obstacle = obstacle_in_findings();
    if (!obstacle) obstacle = improve();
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
    check_default_run();
    return std::move(result_);
  }

 private:
  // The held-out samples lack the hardest ones, so the goal must hold for all samples together as well.
  Accuracy judged() const {
    const Accuracy all = pooled(held_out_, search_.accuracy());
    Accuracy worse = all.worst_noise() > held_out_.worst_noise() ? all : held_out_;
    worse.agreement = std::min(all.agreement, held_out_.agreement);
    return worse;
  }
  bool is_done() const { return request_.goal.is_met_by(judged()); }

  void measure_held_out() {
    if (search_.evaluations() == measured_at_) return;
    measured_at_ = search_.evaluations();
    held_out_ = request_.held_out->measure(apply_edits(model_, search_.edits()));
  }

  std::optional<std::string> obstacle_in_findings() const {
    const std::vector<Finding>& findings = request_.options.proposals.findings;
    if (findings.empty() || (!request_.findings_from_device && is_done())) return std::nullopt;
    const Finding& first = findings.front();
    if (first.cause == cause::input) {
      return fmt::format("More precision will not help, so nothing was changed: the cause is the input. {} {}",
                         first.evidence, first.advice);
    }
    if (!request_.findings_from_device || !is_kernel_fault(first)) return std::nullopt;
    return fmt::format("More precision will not help, so nothing was changed: the device computes '{}' wrongly. {} {}",
                       first.tensor.value_or("the model"), first.evidence, first.advice);
  }

  std::optional<std::string> obstacle_in_float() const {
    Edits all_float;
    for (size_t site = 0; site < model_.sites.size(); ++site) all_float[site] = float_edit();
    const Accuracy ceiling = request_.search->measure(apply_edits(model_, all_float));
    if (request_.goal.is_met_by(ceiling) ||
        ceiling.worst_noise() * notable_noise_factor < search_.accuracy().worst_noise()) {
      return std::nullopt;
    }
    return fmt::format(
        "More precision will not help: with every rounding that can be changed removed, the model still has {}. "
        "The rest comes from what the target computes; see the findings.",
        figure_text(repair_point("", ceiling, costs_, {}), request_.goal));
  }

  // Returns why the goal cannot be met, if that comes out.
  std::optional<std::string> improve() {
    if (is_done()) return std::nullopt;
    search_.follow_findings(next_aim());
    measure_held_out();
    if (is_done()) return std::nullopt;
    if (model_.sites.empty() || std::ranges::any_of(request_.options.proposals.findings, is_kernel_fault)) {
      if (auto obstacle = obstacle_in_float()) return obstacle;
    }
    search_in_rounds();
    return std::nullopt;
  }

  // What the search samples must reach for the goal to be met: where they are, plus what is lacking.
  Goal next_aim() const {
    Goal aim = request_.goal;
    const Figure reached = search_.accuracy().sqnr_db();
    const Figure judged_db = judged().sqnr_db();
    if (!reached || !judged_db) return aim;
    if (aim.min_sqnr_db > judged_db) {
      aim.min_sqnr_db = *reached + aim.min_sqnr_db.value_or(0) - *judged_db + aim_margin_db;
    } else if (search_.accuracy().agreement >= aim.min_agreement) {
      aim.min_sqnr_db = *reached + agreement_step_db;
    } else {
      aim.min_sqnr_db.reset();
    }
    return aim;
  }

  // The search may have aimed higher than the goal turned out to need.
  void trim_surplus() {
    const Goal& goal = request_.goal;
    const Figure reached = search_.accuracy().sqnr_db();
    const Figure judged_db = judged().sqnr_db();
    if (!goal.min_sqnr_db || !reached || !judged_db || *judged_db - *goal.min_sqnr_db < least_surplus_db) return;
    const Search::State before = search_.state();
    const Accuracy held_out_before = held_out_;
    search_.trim({*reached - (*judged_db - *goal.min_sqnr_db) + aim_margin_db, goal.min_agreement});
    measure_held_out();
    if (is_done()) return;
    search_.go_back(before);
    held_out_ = held_out_before;
  }

  void search_in_rounds() {
    Search::State best = search_.state();
    Accuracy best_held_out = held_out_;
    double least_noise = judged().worst_noise();
    for (int round = 0; round < most_rounds; ++round) {
      Goal aim = next_aim();
      // How the two parts differ far below the goal says little about how they will at it.
      if (round == 0 && request_.goal.min_sqnr_db && !request_.goal.is_met_by(search_.accuracy())) aim = request_.goal;
      search_.reach(aim);
      search_.trim(aim);
      measure_held_out();
      if (is_done()) return trim_surplus();
      if (judged().worst_noise() < least_noise) {
        std::tie(best, best_held_out, least_noise) = std::tuple(search_.state(), held_out_, judged().worst_noise());
      }
      if (!aim.is_met_by(search_.accuracy()) || search_.budget_spent()) break;
    }
    search_.go_back(best);
    held_out_ = best_held_out;
  }

  std::string verdict() const {
    const Repair& repair = result_.repair;
    const auto progress = [&](const RepairPoint& from, const RepairPoint& to) {
      const std::string reached = figure_text(to, request_.goal);
      return repair.changes.empty() ? reached : fmt::format("from {} to {}", figure_text(from, request_.goal), reached);
    };
    const std::string change = fmt::format(
        "{} changed: {} on the held-out samples, and {} on all",
        count_of(static_cast<size_t>(repair.layers_changed), "layer"), progress(repair.before, repair.after),
        progress(all_before_, repair_point("", pooled(held_out_, search_.accuracy()), costs_, result_.edits)));
    if (repair.goal_met) return fmt::format("The goal is met with {}.", change);
    const std::vector<Precision>& wider = request_.options.wider_precisions;
    const char* why = "No further change gains, short of the float model itself.";
    if (wider.empty() || wider.back() != Precision::float32)
      why = "No further change is allowed by the profile and --max-bits.";
    if (repair.budget_spent) why = "The budget is spent; raise --budget to go on.";
    return fmt::format("The goal was missed. The best so far has {}. {}", change, why);
  }

  void check_default_run() {
    try {
      const Accuracy fused = request_.held_out->measure(result_.graph, {.optimize = true});
      result_.repair.default_run = repair_point("default run", fused, costs_, result_.edits);
      if (fused.worst_noise() > notable_noise_factor * held_out_.worst_noise()) offer_seven_bits(fused);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      result_.notes.push_back(
          fmt::format("The fixed model runs only with optimisations off. With them: {}", error.what()));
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
    result_.notes.push_back(
        fmt::format("This CPU's fused 8-bit kernels saturate. If the model is to run on such a CPU, use "
                    "fixed_7bit.onnx, whose 7-bit weights give {} in the default run.",
                    figure_text(repair_point("", narrowed, costs_, edits), request_.goal)));
  }

  const RepairRequest& request_;
  const EditableModel& model_;
  CostModel costs_;
  Search search_;
  Accuracy held_out_;        // Of the search's edits...
  int64_t measured_at_ = 0;  // ...after this many evaluations.
  RepairPoint all_before_;
  RepairedModel result_;
};

}  // namespace

RepairedModel repair_model(const RepairRequest& request) { return Repairer(request).run(); }

}  // namespace layerscope
