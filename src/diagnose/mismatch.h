#pragma once

#include "diagnose/patterns.h"
#include "diagnose/rounding.h"

// Findings for errors that quantization cannot explain.
namespace layerscope::diagnosis {

// The codes are made with one encoding and read with another, or lie on a coarser grid than they declare.
std::optional<Finding> find_wrong_encoding(const Specimen& specimen, const Rounding& rounding, const Series& weighted);

// The simplest change that takes `weighted` to the target's values and leaves at most `allowed` of energy.
// `beyond_doubt` says that no unseen rounding could be this large; only then are the flexible changes tried.
std::optional<Match> find_match(const Specimen& specimen, const Series& weighted, double allowed, bool beyond_doubt);

// `predicted` is the error energy that honest quantization would give.
Finding explain_mismatch(const Specimen& specimen, const Rounding& rounding, const std::optional<Match>& match,
                         double own, double predicted);

}  // namespace layerscope::diagnosis
