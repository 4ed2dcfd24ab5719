#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace layerscope {

// One line, with its "\n". Cells are quoted where needed, and text that a spreadsheet would run as a formula gets a
// leading apostrophe.
std::string csv_line(const std::vector<std::string>& cells);
// Nine significant digits; empty where there is no figure.
std::string csv_number(std::optional<double> value);

// Rows of trimmed cells from decoded text, without empty rows. A separator of 0 picks the likeliest of comma,
// semicolon and tab.
std::vector<std::vector<std::string>> parse_csv(std::string_view text, char separator = 0);

}  // namespace layerscope
