#pragma once

#include <fmt/format.h>

#include <string>

#include "base/units.h"
#include "diagnose/measure/regions.h"
#include "result/finding.h"

// How findings spell their figures.
namespace layerscope::diagnosis {

// Three significant digits, without an exponent for everyday sizes.
std::string number(double value);

std::string decibels(double error_share);
std::string range_text(double low, double high);
// "the Conv", or "the 3 operators Conv, Relu, Add".
std::string ops_text(const Span& span);
std::string proof_text(const Proof& proof);
// What to do about a layer that computes the wrong thing.
std::string vendor_advice(const std::string& tensor);

}  // namespace layerscope::diagnosis
