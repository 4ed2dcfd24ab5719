#include "backends/horizon/vec_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backends/horizon/build_files.h"
#include "base/csv.h"
#include "diff/diff.h"

namespace layerscope::horizon {
namespace {

// As NumPy prints a float32.
std::string float32_cell(const Figure& figure) {
  if (!figure) return "nan";
  const std::string text = fmt::format("{}", static_cast<float>(*figure));
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

// The tool renames the files before it pairs them.
std::string renamed_file(const Path& file) {
  return file.extension() == ".bin" ? unrounded_name(Path(file).replace_extension().string()) + ".bin" : file.string();
}

std::string hb_mapper_csv(const DiffOptions& options, const DiffResult& result) {
  std::string text = csv_line({options.left.path}) + ", " + csv_line({options.right.path});
  std::erase(text, '\n');
  text += ", Cosin Similarity,Euclidean Distance,MAE,MSE\n";
  for (const DiffRow& row : result.rows) {
    // The tool writes no row for unequal lengths, or for a side that is empty or all zero.
    if (!row.cosine && std::ranges::count(row.flags, Flag::non_finite) == 0) continue;
    const Figure distance = row.mse ? Figure(std::sqrt(*row.mse * static_cast<double>(row.elements))) : std::nullopt;
    text += csv_line({renamed_file(row.left), renamed_file(row.right), float32_cell(row.cosine), float32_cell(distance),
                      float32_cell(row.max_abs_error), float32_cell(row.mse)});
  }
  return text;
}

}  // namespace

DiffTool vec_diff_tool() { return {"vec_diff", "vec_diff_result.csv", "hb_mapper", hb_mapper_csv}; }

}  // namespace layerscope::horizon
