#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fix/sites.h"
#include "model/qdq_writer.h"
#include "quantize/encodings.h"

namespace layerscope {

// What one site becomes.
struct Edit {
  std::string kind;  // One of change_kind.
  Precision precision = Precision::int8;
  std::optional<Encoding> encoding;  // For an activation that does not become float.
  WeightRule rule;                   // For weights that do not. They are always made anew from the reference's.
  std::vector<double> bias_shift;    // Added to each channel's bias; may be empty.
};

// By the site's index.
using Edits = std::map<size_t, Edit>;

Edit float_edit();
Edits all_in_float(const EditableModel& model);
Precision precision_at(const EditableModel& model, const Edits& edits, size_t site);
Precision precision_at(const Edits& edits, const Operand& operand);
// Wide weights need their wide input: true if raised weights that multiply the site are wider than `precision`.
bool is_needed_by_weights(const EditableModel& model, const Edits& edits, size_t site, Precision precision);

// A node's constants as an edit leaves them, before they are rounded.
struct EditedWeights {
  Tensor weights;
  std::optional<Encoding> encoding;
  std::optional<Tensor> bias;
  std::optional<Encoding> bias_encoding;
};
EditedWeights edited_weights(const EditableModel& model, const Edits& edits, size_t site);

// The sites whose precision differs, or that only one of the two edits.
std::vector<size_t> changed_sites(const Edits& first, const Edits& second);

// The model with the edits made, to be run. With `keep_encoders`, each encoder that became float stays as a node of
// the same name.
Graph apply_edits(const EditableModel& model, const Edits& edits, bool keep_encoders = false);

// The same, to be saved: in ONNX's own operators, at a later opset if the edits need one and the model can be
// converted. All else in it stays as it was, but for the biases whose scale must follow an edited input's.
Graph apply_edits_in_standard_form(const EditableModel& model, const Edits& edits);

}  // namespace layerscope
