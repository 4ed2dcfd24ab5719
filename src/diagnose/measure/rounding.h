#pragma once

#include "diagnose/measure/specimen.h"

namespace layerscope::diagnosis {

// How the target rounds one tensor: as declared, or as its values show.
struct Rounding {
  std::optional<Encoding> declared;
  std::optional<double> seen_step;  // Between the levels that the target's values lie on.
  double step = 0;                  // The largest; 0 for floats.
  double relative_step = 0;         // For floats.
  Interval held;

  bool is_estimated() const { return !declared && step > 0; }
  // The encoding's number of levels; for an estimate, that of the narrowest usual type that holds the values.
  double levels() const;
  // What an honest encoder makes of `values`.
  Series apply(const Specimen& specimen, const Series& values) const;
};

Rounding rounding_of(const Specimen& specimen);
// From this stage alone, for any site.
Rounding rounding_of(const Site& site, const std::vector<const Observation*>& samples,
                     const std::optional<Encoding>& inherited = {});

// Own error, as the energies of what quantization predicts and of the rest.
struct ErrorSplit {
  double own = 0;
  double weights = 0;
  double clipping = 0;  // Only what the reference's own values would suffer too.
  double rounding = 0;
  double rest = 0;    // The target against the prediction.
  double excess = 0;  // The part of the rest that is more than a code rounded the other way.
};

// `weighted` is the replay with the target's weights, as far as they are known and honest.
ErrorSplit split_error(const Specimen& specimen, const Rounding& rounding, const Series& weighted);

}  // namespace layerscope::diagnosis
