#pragma once

#include <string>
#include <vector>

#include "base/notes.h"
#include "stats/figures.h"

namespace layerscope {

// Kept as text, so that results of later versions with more causes still load.
namespace speed_cause {
inline constexpr const char* fallback = "fallback";
inline constexpr const char* memory = "memory";
inline constexpr const char* conversion = "conversion";
inline constexpr const char* shape = "shape";
inline constexpr const char* precision = "precision";
inline constexpr const char* hotspot = "hotspot";
}  // namespace speed_cause

struct SpeedFinding {
  std::string cause;
  std::vector<std::string> layers;    // The slowest first.
  double share = 0;                   // Of the time of all layers; 0 without a `source`.
  std::optional<std::string> source;  // Of the times. Empty where these layers have none.
  std::string evidence;
  std::string advice;
  LAYERSCOPE_FIELDS(cause, layers, share, source, evidence, advice);
};

// One rewrite of `fix --faster`.
struct SpeedStep {
  std::string node;
  std::string change;
  double saved_us = 0;
  LAYERSCOPE_FIELDS(node, change, saved_us);
};

// What `fix --faster` did. Its times are rooflines.
struct Speedup {
  std::vector<SpeedStep> steps;
  double before_us = 0;
  double after_us = 0;
  int64_t layers_before = 0;
  int64_t layers_after = 0;
  int64_t cpu_layers_before = 0;
  int64_t cpu_layers_after = 0;
  int64_t samples = 0;  // On which the two models were compared.
  Figure sqnr_db;       // Of the worst output; empty if all are identical.
  Notes notes;          // On the new model. They are among the result's notes too.
  LAYERSCOPE_FIELDS(steps, before_us, after_us, layers_before, layers_after, cpu_layers_before, cpu_layers_after,
                    samples, sqnr_db, notes);
};

}  // namespace layerscope
