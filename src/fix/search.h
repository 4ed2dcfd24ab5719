#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/progress.h"
#include "fix/cost.h"
#include "fix/goal.h"
#include "fix/search_state.h"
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
  // `start` is the judge's measure of the unedited model.
  Search(const EditableModel& model, const Judge& judge, Accuracy start, const CostModel& costs, SearchOptions options,
         Progress& progress);

  // Tries free repairs on the sites that the findings name.
  void follow_findings(const Goal& goal);
  // Tries some free repairs, or with none left, raises some sites. False if there is nothing left to try.
  bool step(const Goal& goal);
  // Takes back the edits that the goal, an SQNR, should not need, `most` of them at most. False if there are none.
  bool trim(const Goal& goal, size_t most);
  void go_back(SearchState state);

  // The present edits on other samples.
  Accuracy measure_with(const Judge& judge);
  const SearchState& state() const { return state_; }
  const Edits& edits() const { return state_.edits; }
  const Accuracy& accuracy() const { return state_.accuracy; }
  Figure gain_db(size_t site) const;
  const std::vector<RepairPoint>& curve() const { return curve_; }
  int64_t evaluations() const { return evaluations_; }
  bool budget_spent() const;

 private:
  Sensitivity& sensitivity();
  bool rank_sites();
  void propose_where_it_matters();
  bool repair_freely(const Goal& goal);
  bool raise(const Goal& goal);
  bool leaves_only_float(const std::vector<Move>& step) const;
  bool take_step(const std::vector<Move>& step, const Goal& goal, double least_db);
  void share_gain(const std::vector<Move>& step, SearchState& next);
  Accuracy evaluate(const Edits& edits);
  std::string name_of(const std::vector<size_t>& sites) const;
  void record(const std::string& label);

  const EditableModel& model_;
  const Judge& judge_;
  const CostModel& costs_;
  SearchOptions options_;
  Progress& progress_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t evaluations_ = 0;
  SearchState state_;
  std::optional<Session> session_;  // Of `state_`, if it is at hand.
  std::vector<RepairPoint> curve_;
  std::optional<Sensitivity> sensitivity_;
  std::vector<Noise> unedited_noise_;                   // For each site, once they are ranked.
  std::optional<std::map<size_t, ValueRange>> ranges_;  // Set once raising has begun.
  std::set<size_t> considered_;                         // For a free repair...
  std::optional<double> noise_when_considered_;
  std::vector<Move> free_moves_;  // ...and those found that are yet to be tried.
};

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs, const Edits& edits);

}  // namespace layerscope
