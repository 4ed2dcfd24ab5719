#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace layerscope {

// Text stays text, whatever it begins with. A number that is not finite leaves its cell empty.
using SheetRow = std::vector<std::variant<std::string, double>>;

struct Sheet {
  std::string name;
  std::vector<SheetRow> rows;
};

// The bytes of an .xlsx file.
std::string format_workbook(const std::vector<Sheet>& sheets);
bool is_own_workbook(std::string_view bytes);

}  // namespace layerscope
