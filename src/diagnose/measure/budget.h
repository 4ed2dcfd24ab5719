#pragma once

#include "diagnose/diagnose.h"

namespace layerscope::diagnosis {

// How much to examine. It follows from the model and the samples alone, so that results do not depend on the machine.
struct Budget {
  size_t survey_samples = 0;   // For own error, and for the deployed run.
  size_t close_samples = 0;    // For impact and causes. Their tensors are held all at once.
  size_t samples_at_once = 4;  // In the survey, however many cores there are.
  size_t suspects = 0;         // Tensors whose impact is measured.
};

Budget budget_for(const Case& evidence);

// Positions in `Case::samples`: up to half from those picked for being bad, the others typical.
std::vector<size_t> choose_samples(const Case& evidence, size_t count);

}  // namespace layerscope::diagnosis
