#pragma once

#include "fix/accuracy.h"

namespace layerscope {

// Keeps ratios and logarithms finite where there is no error at all.
inline constexpr double no_noise = 1e-30;

struct Goal {
  Figure min_sqnr_db;
  Figure min_agreement;
  Figure max_drop;
  // Where some samples stand for all: for each output, its noise on all over its noise on those. May be empty.
  Noise factors;

  // The most noise that an output may have; 0 if only agreement or a metric counts.
  double allowed_noise() const;
  // By how many decibels the worst output misses the SQNR. Negative if it has some to spare.
  double shortfall_db(const Noise& noise) const;
  bool is_met_by(const Accuracy& accuracy) const;
  bool has_metric() const { return max_drop || min_agreement; }
  // In points of the goal's metric. It needs one.
  double metric_gain(const Accuracy& before, const Accuracy& after) const;
  // An estimate of how much less noise the metric needs, which takes its loss to be in proportion.
  double metric_shortfall_db(const Accuracy& accuracy) const;
};

double noise_db(double noise);
// The sum of the outputs' noise, where one that meets the goal counts as just meeting it.
double excess(const Noise& noise, const Goal& goal = {});
// In decibels.
double gain_towards(const Goal& goal, const Noise& before, const Noise& after);
// The mean gain over the same samples and all their outputs, less twice its standard error. Where a few values make
// most of an output's error, chance moves the goal's own figure by decibels, but hardly this.
double typical_gain_db(const Accuracy& before, const Accuracy& after);
// The goal to rank edits by. With the SQNR reached and only agreement or a metric missing, every output's noise counts
// again.
Goal steering_goal(const Goal& goal, const Accuracy& accuracy);

}  // namespace layerscope
