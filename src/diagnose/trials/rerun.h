#pragma once

#include "diagnose/trials/remedy.h"
#include "model/network.h"

namespace layerscope::diagnosis {

// Makes a remedy's changes in the target's own graph, and runs that.
class Rerun {
 public:
  explicit Rerun(const Subject& subject);
  // For each sample, the outputs and the slice's tensor, under the reference's names. Empty if the graph does not hold
  // what the remedy changes in a form that can be edited.
  std::optional<std::vector<TensorMap>> run(const Remedy& remedy, std::span<const Observation> samples) const;

 private:
  std::optional<std::string> rounding_of(const Site& site) const;
  NameSet tied_roundings(const std::string& rounding, bool across_joins) const;
  // These add the tensors that they change to `changed`.
  bool apply(const Setting& setting, Network& network, NameSet& changed) const;
  bool apply(const NewWeight& weight, NameMaker& names, Network& network, NameSet& changed) const;
  std::vector<const Site*> unchanged_sites(const Graph& edited, NameSet changed,
                                           std::span<const Observation> samples) const;

  const Subject* subject_;
  const Network network_;
  const Topology topology_;
};

}  // namespace layerscope::diagnosis
