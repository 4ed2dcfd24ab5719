#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/progress.h"
#include "fix/cost.h"
#include "fix/goal.h"
#include "fix/proposals.h"
#include "result/repair.h"

namespace layerscope {

// An evaluation is one run of a changed model over the search samples.
struct Budget {
  std::optional<int64_t> evaluations;
  std::optional<double> seconds;
};

struct SearchOptions {
  Budget budget;
  std::vector<Precision> wider_precisions;  // What sites may be raised to, cheapest first.
  ProposalRules proposals;
};

// Looks for cheap edits that bring the judge's samples to a goal. The noise of each site alone predicts what an edit
// gains; edits are then made in steps, and each step is measured on the whole model.
class Search {
 public:
  struct FreeRepair {
    Edit edit;
    Noise noise;
    double gain_db = 0;
  };
  struct State {
    Edits edits;
    Accuracy accuracy;
    std::map<size_t, Noise> noise;              // Of the edited sites.
    std::map<size_t, double> gains;             // In dB.
    std::map<size_t, FreeRepair> free_repairs;  // What a site falls back to if its wider precision is not needed.
  };

  Search(const EditableModel& model, const Judge& judge, const CostModel& costs, SearchOptions options,
         Progress& progress);

  // Tries free repairs on the sites that the findings name.
  void follow_findings(const Goal& goal);
  // Tries free repairs anywhere, then wider precisions. On a miss, it goes back to the best that it found.
  void reach(const Goal& goal);
  // Takes back the edits that the goal does not need.
  void trim(const Goal& goal);
  void go_back(State state);

  const State& state() const { return state_; }
  const Edits& edits() const { return state_.edits; }
  const Accuracy& accuracy() const { return state_.accuracy; }
  Figure gain_db(size_t site) const;
  const std::vector<RepairPoint>& curve() const { return curve_; }
  int64_t evaluations() const { return evaluations_; }
  bool budget_spent() const;

 private:
  // Edits that are made together or not at all.
  using Move = std::vector<Proposal>;

  const Sensitivity& sensitivity();
  bool rank_sites();
  Noise site_noise(const State& state, size_t site) const;
  Noise total_noise(const State& state) const;
  Noise predict(const Noise& new_total) const;
  Noise total_after(Noise total, const State& state, const Move& move) const;
  std::vector<Move> choose_step(std::vector<Move>& moves, const Goal& goal) const;
  bool take_step(const std::vector<Move>& step, const Goal& goal, double least_db);
  Noise noise_when_widened(size_t site, const Edits& edits);
  void adopt(State state);
  double price_of_change() const;
  Accuracy evaluate(const Edits& edits);
  void record(const std::string& label);

  void repair_freely(const Goal& goal);
  std::vector<Move> raising_moves(Precision precision) const;
  double joint_gain_db(const std::vector<Move>& moves, const Goal& goal) const;
  bool leaves_only_float(const std::vector<Move>& step) const;
  bool raise_once(const Goal& goal);
  std::optional<State> without(size_t site) const;

  const EditableModel& model_;
  const Judge& judge_;
  const CostModel& costs_;
  SearchOptions options_;
  Progress& progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t evaluations_ = 0;
  State state_;
  std::vector<RepairPoint> curve_;
  std::optional<Sensitivity> sensitivity_;
  std::vector<Noise> unedited_noise_;  // For each site, once they are ranked.
  std::map<size_t, Distribution> ranges_;
  Noise measured_total_;         // The sum over the sites, in the state whose accuracy was measured.
  std::set<size_t> considered_;  // For a free repair.
};

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs, const Edits& edits);

}  // namespace layerscope
