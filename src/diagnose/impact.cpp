#include "diagnose/impact.h"

#include "diagnose/output_error.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {

double measure_impact(const Specimen& specimen) {
  const Regions& regions = specimen.subject.regions();
  const std::string& tensor = specimen.site.name;
  const Session rest(regions.model_after(tensor));
  OutputError error;
  for (size_t i = 0; i < specimen.triples.size(); ++i) {
    const TensorMap& reference = specimen.observations[i]->reference;
    TensorMap values = reference;
    values[tensor] = convert(with_own_error(specimen.site, specimen.triples[i]), regions.dtype(tensor));
    TensorMap outputs = rest.run(values);
    outputs.emplace(tensor, values[tensor]);
    error.add(specimen.subject, reference, outputs);
  }
  return error.share();
}

}  // namespace layerscope::diagnosis
