#include "target/backend.h"

#include "base/yaml.h"
#include "result/repair.h"

namespace layerscope {

std::string precision_export_header(const std::vector<ExportedChange>& changes) {
  std::string left_out;
  for (const ExportedChange& change : changes) {
    if (change.kind == change_kind::sixteen_bits || change.kind == change_kind::to_float) continue;
    left_out += "#   " + change.kind + ": " + yaml_string(change.tensor) + "\n";
  }
  return "# From layerscope fix. The gain was measured in simulation, until you rerun it on the device.\n" +
         (left_out.empty() ? ""
                           : "# This format cannot hold these changes, which are only in fixed.onnx:\n" + left_out);
}

}  // namespace layerscope
