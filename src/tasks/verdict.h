#pragma once

#include "result/result.h"

namespace layerscope {

// A drop of exactly a limit must not miss it for the last digit of a double.
inline constexpr double metric_rounding = 1e-9;

// The task that lost most, if that is more than healthy quantization costs, and more than chance. Or null.
const TaskResult* harmed_task(const Result& result);

// The sentence that a verdict leads with: the metric of the task that lost most. Empty if no task has a figure.
std::string metric_verdict(const Result& result);

// The lowest SQNR among the outputs that are not ignored, without their padding.
struct WorstOutput {
  double sqnr_db = 0;
  std::string subject;    // "The outputs are", or "The worst output, 'y', is".
  std::string qualifier;  // " without padding", or nothing.
};
std::optional<WorstOutput> worst_output(const Result& result);

}  // namespace layerscope
