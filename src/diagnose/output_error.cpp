#include "diagnose/output_error.h"

#include <algorithm>
#include <cmath>

#include "tensor/convert.h"

namespace layerscope::diagnosis {

void OutputError::add(const Subject& subject, const TensorMap& reference, const TensorMap& values) {
  const Regions& regions = subject.regions();
  // The distance between two indices means little, so integers count only in a model that gives nothing else.
  const bool floats_only = std::ranges::any_of(
      regions.graph().outputs, [&](const ValueInfo& output) { return is_float(regions.dtype(output.name)); });
  for (const ValueInfo& output : regions.graph().outputs) {
    const auto expected = reference.find(output.name);
    if (expected == reference.end() || !expected->second.is_numeric()) continue;
    if (floats_only && !is_float(regions.dtype(output.name))) continue;
    const auto found = values.find(output.name);
    const Tensor& value = found != values.end() && found->second.is_numeric() ? found->second : expected->second;
    const std::vector<double> r = to_doubles(expected->second);
    std::vector<double> t = to_doubles(value);
    t.resize(r.size());  // A selection that lost rows counts as having zeros there.
    const Site* site = subject.find(output.name);
    const double mask_below = site != nullptr ? site->mask_below : Site().mask_below;
    Sums& sums = outputs_[output.name];
    for (size_t i = 0; i < r.size(); ++i) {
      if (!std::isfinite(r[i]) || r[i] <= mask_below) continue;
      sums.signal += r[i] * r[i];
      if (std::isfinite(t[i])) {
        const double error = (t[i] - r[i]) * (t[i] - r[i]);
        sums.error += error;
        sums.squared_error += error * error;
      } else {
        sums.lost = true;
      }
    }
  }
}

double OutputError::share() const {
  double total = 0;
  for (const auto& [name, sums] : outputs_) {
    const double ratio = sums.error == 0 ? 0 : sums.error / sums.signal;
    total += std::isfinite(ratio) ? std::max(ratio, sums.lost ? 1.0 : 0.0) : 1;
  }
  return outputs_.empty() ? 0 : total / static_cast<double>(outputs_.size());
}

double OutputError::effective_values() const {
  double total = 0;
  double spread = 0;
  for (const auto& [name, sums] : outputs_) {
    if (sums.signal == 0) continue;
    total += sums.error / sums.signal;
    spread += sums.squared_error / sums.signal / sums.signal;
  }
  const double count = total * total / spread;
  return std::isfinite(count) ? count : std::numeric_limits<double>::max();
}

Figure share_to_db(double share) { return share > 0 ? Figure(0.0 - 10 * std::log10(share)) : std::nullopt; }

}  // namespace layerscope::diagnosis
