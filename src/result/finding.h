#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stats/figures.h"

namespace layerscope {

// Kept as text, so that results of later versions with more causes still load.
namespace cause {
inline constexpr const char* input = "input";
inline constexpr const char* clipping = "clipping";
inline constexpr const char* resolution = "resolution";
inline constexpr const char* weights = "weights";
inline constexpr const char* overflow = "overflow";
inline constexpr const char* mismatch = "mismatch";
inline constexpr const char* runtime = "runtime";
inline constexpr const char* accumulation = "accumulation";
inline constexpr const char* unknown = "unknown";
}  // namespace cause

struct Finding {
  std::string cause;
  std::optional<std::string> tensor;
  std::optional<std::string> node;
  std::string stage;
  std::string evidence;
  std::string advice;
  Figure cost_db;                         // What the outputs would gain without this error.
  std::vector<std::string> consequences;  // Healthy tensors that this fault pushed out of their range.
  LAYERSCOPE_FIELDS(cause, tensor, node, stage, evidence, advice, cost_db, consequences);
};

struct Diagnosis {
  std::string verdict;  // One or two sentences.
  int64_t own_error_samples = 0;
  int64_t impact_samples = 0;
  std::optional<std::string> first_bad_stage;
  LAYERSCOPE_FIELDS(verdict, own_error_samples, impact_samples, first_bad_stage);
};

}  // namespace layerscope
