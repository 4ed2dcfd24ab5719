#pragma once

#include "diagnose/trials/remedy.h"

namespace layerscope::diagnosis {

// Writes a finding's advice from its remedies and what each gave; an empty outcome could not be tried. A remedy that
// gains nothing is dropped. One without words stands for advice that the finding already has.
void advise(Finding& finding, const std::vector<Remedy>& remedies,
            const std::vector<std::optional<TriedChange>>& outcomes, bool is_first);

}  // namespace layerscope::diagnosis
