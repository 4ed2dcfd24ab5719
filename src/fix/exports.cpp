#include "fix/exports.h"

#include "result/repair.h"

namespace layerscope {

std::vector<ExportedChange> exported_changes(const EditableModel& model, const Edits& edits) {
  std::vector<ExportedChange> changes;
  for (const auto& [index, edit] : edits) {
    const Site& site = model.sites[index];
    ExportedChange change{
        edit.kind, site.weight.has_value(), edit.precision == Precision::float32, site.tensor, site.node, site.layer};
    if (site.activation) {
      change.encoding = edit.encoding;
      change.symmetric = model.scales != Scales::asymmetric && edit.encoding && edit.encoding->range().first < 0;
      for (const Rounding& rounding : site.activation->roundings) {
        if (rounding.tensor) change.encoded.push_back(*rounding.tensor);
      }
    } else if (edit.kind != change_kind::bias_correction) {
      change.encoded = {site.tensor};
      change.encoding = edited_weights(model, edits, index).encoding;
      change.symmetric = edit.rule.scales != Scales::asymmetric;
    }
    for (const Product& product : model.products) {
      if (product.input.site == index) change.readers.push_back(product.node);
    }
    changes.push_back(std::move(change));
  }
  return changes;
}

}  // namespace layerscope
