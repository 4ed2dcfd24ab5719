#pragma once

// The gates that go by what the outputs mean and by the findings, and not by a tensor's figures.

#include "commands/gates.h"

namespace layerscope {

// Fails, too, if no task has a drop to judge.
Gate drop_gate(const Result& result, double max_drop);
// Empty if the baseline has no metric.
std::optional<Gate> baseline_metric_gate(const Result& result, const Result& baseline,
                                         std::optional<double> given_tolerance);

// Fails on a word that is no cause.
std::vector<std::string> parse_causes(const std::vector<std::string>& lists);
Gate cause_gate(const Result& result, const std::vector<std::string>& causes);

// A pass on the figure of a whole output says so if a part of it is destroyed.
Gate with_caveat(Gate gate, const Result& result);

// Why no task of these has a drop, and what to do.
std::string why_no_drop(const std::vector<TaskResult>& tasks);

}  // namespace layerscope
