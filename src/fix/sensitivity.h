#pragma once

#include <map>
#include <optional>
#include <vector>

#include <memory>
#include "fix/accuracy.h"
#include "fix/edits.h"
#include "fix/piecewise.h"
#include "model/edits.h"
#include "quantize/calibration.h"

namespace layerscope {

// Measures what some sites' roundings alone do to the outputs. It runs the target with every site in float, and with
// each site's error as a further input, so that the same sessions serve all sites.
class Sensitivity {
 public:
  Sensitivity(std::shared_ptr<const EditableModel> model, const Judge& judge, const Accuracy& accuracy);

  // Goes on with a model that differs only in its roundings.
  void follow(std::shared_ptr<const EditableModel> model) { model_ = std::move(model); }
  const EditableModel& model() const { return *model_; }
  // It measures on the few of the judge's samples that have the most error in `accuracy`.
  void keep_samples(const Accuracy& accuracy);

  // Of some sites together, as `edits` leave them. These three may be called from several threads at once.
  std::vector<Noise> noise_by_sample(const std::vector<size_t>& sites, const Edits& edits) const;
  Noise noise_of(size_t site, const Edits& edits) const { return weighted(noise_by_sample({site}, edits)); }
  // The squared error of the site's own values, with a weight site's bias. It needs no run.
  OutputSums own_error(size_t site, const Edits& edits, size_t most_samples = SIZE_MAX) const;
  // Settles how much each sample counts, from the noise of all sites in some parts.
  void weigh_samples(const std::vector<std::vector<Noise>>& parts);
  Noise weighted(const std::vector<Noise>& by_sample) const;
  // For each site, a number that those share which reach the same outputs.
  std::vector<size_t> reach_classes() const;

  // The range of each activation's float values on the kept samples, by site.
  std::map<size_t, ValueRange> ranges() const;
  // The float values of activations over all of the judge's samples, by site.
  std::map<size_t, Distribution> distributions(const std::vector<size_t>& sites) const;
  size_t sample_count() const { return judge_.stream().indices.size(); }

 private:
  // The names of a site's tensors in the probe graph.
  struct Port {
    std::string input;  // An activation's error, or the weights.
    std::string bias;
    std::string value;  // An activation before its error is added.
  };

  // A function such as Sigmoid that an output ends in.
  struct Ending {
    size_t output = 0;
    std::string before;
    std::string after;
  };

  void find_endings();
  std::vector<std::string> watched() const;
  void add_activation_port(size_t site, const NodeIndex& nodes, NameMaker& names, NameSet& identities);
  void add_weight_port(size_t site, const NodeIndex& nodes, NameMaker& names);
  std::vector<size_t> choose_samples(const Accuracy& accuracy) const;
  void carry_state(const TensorMap& results, const TensorMap& sample, const TensorMap& next, TensorMap& inputs) const;
  Tensor rounding_error(size_t site, const Edits& edits, const TensorMap& sample) const;
  TensorMap weight_inputs(size_t site, const Edits& edits) const;

  std::shared_ptr<const EditableModel> model_;
  const Judge& judge_;
  Graph graph_;  // Here the ports are still constants.
  std::vector<Port> ports_;
  std::vector<Ending> endings_;
  TensorMap neutral_;               // The ports' values that add no error.
  std::vector<TensorMap> samples_;  // Each holds the inputs, and the float activations and outputs.
  Noise signal_;                    // Of each output, over those samples.
  std::vector<Noise> weights_;      // For each sample and output.
  std::optional<PiecewiseModel> pieces_;
  std::optional<Session> tapped_;  // Makes those samples.
};

}  // namespace layerscope
