#pragma once

#include <optional>
#include <vector>

#include "fix/sites.h"

namespace layerscope {

Edit float_edit();
// The weights rounded anew from the reference's, in the form that they have: width, symmetry and number of scales.
Edit rounded_anew(const EditableModel& model, size_t site, const char* kind);
// The activation with an encoding of `range`, in the form that it has.
Edit range_edit(const EditableModel& model, size_t site, ValueRange range, Precision precision, const char* kind);
// The factor by which other samples may reach beyond the extremes of so many.
double headroom_for(size_t samples);
// True if `rounded_anew` fits the encoding to the weights. Blocked, narrow and float codes keep the grid that they
// have.
bool has_plain_codes(const Site& site);
Edits all_in_float(const EditableModel& model);

Precision precision_at(const EditableModel& model, const Edits& edits, size_t site);
// Wide weights need their wide input: true if raised weights that multiply the site are wider than `precision`.
bool is_needed_by_weights(const EditableModel& model, const Edits& edits, size_t site, Precision precision);

// A node's constants as an edit leaves them.
struct EditedWeights {
  Tensor weights;  // Rounded.
  std::optional<Encoding> encoding;
  std::optional<Tensor> bias;
  std::optional<Encoding> bias_encoding;
};
EditedWeights edited_weights(const EditableModel& model, const Edits& edits, size_t site);

// The model with these edits as its own, from which later ones start.
EditableModel settled(EditableModel model, const Edits& edits);
// The edits, and those that are settled.
Edits with_settled(const EditableModel& model, Edits edits);

}  // namespace layerscope
