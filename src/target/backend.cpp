#include "target/backend.h"

#include <algorithm>
#include "base/yaml.h"
#include "result/repair.h"

namespace layerscope {

std::string precision_export_header(const std::vector<ExportedChange>& changes) {
  std::string left_out;
  const bool needs_model = std::ranges::any_of(changes, &ExportedChange::in_float_model);
  for (const ExportedChange& change : changes) {
    if (change.kind == change_kind::sixteen_bits || change.to_float || change.in_float_model || change.by_extremes)
      continue;
    left_out += "#   " + change.kind + ": " + yaml_string(change.tensor) + "\n";
  }
  return "# From layerscope fix. The gain was measured in simulation, until you rerun it on the device.\n" +
         std::string(needs_model
                         ? "# Convert fixed_float.onnx in place of your float model: it holds the other changes.\n"
                         : "") +
         (left_out.empty() ? ""
                           : "# This format cannot hold these changes, which are only in fixed.onnx:\n" + left_out);
}

}  // namespace layerscope
