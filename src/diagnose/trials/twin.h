#pragma once

#include "diagnose/measure/replay.h"
#include "diagnose/trials/remedy.h"

namespace layerscope::diagnosis {

// The float model with every site's own error added, and its saturation. On these samples it gives the target's
// outputs, so it shows what another error at some sites would give, even for a device that cannot be run again.
class Twin {
 public:
  // The samples must outlive it.
  Twin(const Subject& subject, const Replay& replay, std::span<const Observation> samples);
  // For each sample, the outputs and the slice's tensor.
  std::vector<TensorMap> run(const Remedy& remedy) const;

 private:
  struct Port {
    std::string low;  // The inputs that say where it saturates; empty if it does not.
    std::string high;
    std::string error;
    Series replay;  // For each sample; without numbers where the site is missing.
  };

  void add_site(const Site& site, Series replay, std::span<const Observation> samples, NameMaker& names);
  void apply(const Setting& setting, size_t sample, TensorMap& feeds) const;

  const Subject* subject_;
  std::span<const Observation> samples_;
  Graph graph_;
  std::map<const Site*, Port> ports_;
  std::vector<TensorMap> feeds_;
  std::unordered_map<std::string, std::string> results_;  // The tensor that holds a site with its error.
  std::optional<Session> session_;
};

}  // namespace layerscope::diagnosis
