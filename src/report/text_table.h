#pragma once

// Tables for the terminal, and the figures that several summaries state. A figure that is missing gives "".

#include <string>
#include <vector>

#include "result/result.h"

namespace layerscope {

using TextTable = std::vector<std::vector<std::string>>;

// The first row is the header. Columns without data are left out; the first and any "Note" are left-aligned.
std::string format_table(const TextTable& table);

std::string decibel_cell(Figure value);
// Only none is "0.0%", and only all "100.0%".
std::string percent_cell(Figure share);
std::string time_cell(const Timing* timing);
const char* time_source_text(const Timing& timing);
// "16.0% of the MACs and 43 of 47 nodes, in 3 subgraphs".
std::string acceleration_text(const Result& result);

}  // namespace layerscope
