#include "diagnose/hypotheses/cutting.h"

#include <algorithm>

namespace layerscope::diagnosis {
namespace {

NameSet with_ancestors(const Topology& topology, const std::string& tensor) {
  NameSet found{tensor};
  for (std::vector<std::string> waiting{tensor}; !waiting.empty();) {
    const Node* producer = topology.producer(waiting.back());
    waiting.pop_back();
    for (const std::string& read : producer != nullptr ? tensors_read(*producer) : std::vector<std::string>()) {
      if (found.insert(read).second) waiting.push_back(read);
    }
  }
  return found;
}

}  // namespace

std::optional<BrokenCut> find_first_broken_cut(const Subject& subject, const std::string& output, size_t position) {
  Observation seen;
  subject.observe({&position, 1}, [&](size_t, Observation one) { seen = std::move(one); });
  const Topology& topology = subject.regions().topology();
  const NameSet before_output = with_ancestors(topology, output);
  std::vector<const Site*> candidates;
  for (const Site& site : subject.sites()) {
    const bool can_be_cut =
        site.node != nullptr && !site.discrete && site.name != output && seen.target_view(site.name) != nullptr;
    // A cut between a layer and its rounding would take the layer off the device.
    if (can_be_cut && before_output.contains(site.name) && (site.pair->encoding || !subject.is_quantized()))
      candidates.push_back(&site);
  }
  std::optional<BrokenCut> first;
  while (!candidates.empty()) {
    const Site* middle = candidates[candidates.size() / 2];
    const Tensor& expected = seen.reference.at(middle->name);
    std::optional<BrokenCut> cut;
    failure_of([&] {
      for (const TensorMap& values :
           subject.stage().target->run_cut({&subject.stage().samples[position], 1}, middle->pair->target)) {
        const Tensor value = apply_reading(middle->pair->reading, values.at(middle->pair->target), expected.shape());
        cut = {middle, OutputSums::of(expected, value).share(),
               OutputSums::of(expected, seen.target.at(middle->name)).share()};
      }
    });
    const bool is_broken = cut && cut->cut_error > threshold::one_bit * cut->probed_error + threshold::negligible;
    if (is_broken) first = cut;
    const NameSet before = cut ? with_ancestors(topology, middle->name) : NameSet();
    std::erase_if(candidates,
                  [&](const Site* site) { return site == middle || before.contains(site->name) != is_broken; });
  }
  return first;
}

}  // namespace layerscope::diagnosis
