#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "base/progress.h"
#include "fix/planner.h"
#include "fix/structure/repairs.h"

namespace layerscope {

// An evaluation is one run of a changed model over the search samples.
struct Budget {
  std::optional<int64_t> evaluations;
  std::optional<double> seconds;
};

// What a search works with. All of it must outlive the search.
struct SearchTools {
  const Judge& judge;  // Of the search samples.
  const Judge& held_out;
  const CostModel& costs;
  const RepairRules& rules;
  const Goal& goal;
  Budget budget;
  Progress& progress;
};

// Looks for cheap changes that bring a model to a goal. They are made in steps, and each step is measured on the whole
// model. The noise of each site alone predicts what an edit of it gains.
class Search {
 public:
  // `start` has its model and both measures of it.
  Search(const SearchTools& tools, SearchState start);

  // Tries free repairs on the sites that the findings name.
  void follow_findings(const Goal& aim);
  // Makes the next structural repair that gains, or some free ones, or raises some sites. False if none is left.
  // `aim` is the goal for the search samples, as they stand for all.
  bool step(const Goal& aim);
  // Takes back up to `most` raised sites that `aim`, an SQNR, should not need. Returns how many.
  size_t trim(const Goal& aim, size_t most);
  void go_back(SearchState state);

  const SearchState& state() const { return state_; }
  const Accuracy& held_out();
  Accuracy on_all_samples() { return pooled(held_out(), state_.accuracy); }
  const std::vector<RepairPoint>& curve() const { return curve_; }
  int64_t evaluations() const { return evaluations_; }
  bool budget_spent() const;

 private:
  struct Attempts {
    int count = 0;
    std::optional<double> failed_at;  // The noise when it last gained nothing.
  };

  bool restructure(const Goal& aim);
  bool try_repair(size_t index, const Goal& aim);
  bool retry_repairs(const Goal& aim);
  bool would_bring_retries(double gain_db) const;

  Sensitivity& sensitivity();
  bool rank();
  std::optional<std::map<size_t, Noise>> noise_of(const std::vector<size_t>& sites);
  void propose_where_it_matters();
  bool settle(const std::vector<Move>& step, const Goal& aim, double least_db);
  bool repair_freely(const Goal& aim, double least_db);
  bool mend_missed_fault(const Goal& aim);
  bool raise(const Goal& aim);
  void widen(const std::vector<Move>& step, double planned_db, const Goal& aim);
  double wanted_db(const Goal& aim);

  void evaluate(SearchState& next);
  // For a repair that was fitted to the search samples: false if it does more harm on the others than good on those.
  bool carries_over(SearchState& next);
  // Returns what it gained.
  Change adopt(SearchState next, const std::string& what, const std::vector<size_t>& sites);
  void record(const std::string& label);
  void tell(const std::string& news) const;

  SearchTools tools_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t evaluations_ = 0;
  SearchState state_;
  std::optional<std::pair<int64_t, Session>> session_;  // With the id of its state.
  std::vector<RepairPoint> curve_;
  std::vector<Attempts> attempts_;  // For each structural repair.
  std::optional<Sensitivity> sensitivity_;
  std::optional<std::map<size_t, ValueRange>> ranges_;  // Of the sensitivity's samples, once they are needed.
  std::set<size_t> considered_;                         // For a free repair...
  std::optional<double> noise_when_considered_;
  std::vector<Move> free_moves_;  // ...and those found that are yet to be tried.
};

RepairPoint repair_point(std::string label, const Accuracy& accuracy, const CostModel& costs, const SearchState& state);

}  // namespace layerscope
