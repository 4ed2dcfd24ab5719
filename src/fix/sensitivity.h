#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "fix/accuracy.h"
#include "fix/edits.h"
#include "fix/piecewise.h"
#include "quantize/calibration.h"

namespace layerscope {

// Measures what one site's rounding alone does to the outputs. It runs the target with every site in float, and with
// each site's error as a further input, so that the same sessions serve all sites.
class Sensitivity {
 public:
  Sensitivity(const EditableModel& model, const Judge& judge, const Accuracy& accuracy);

  // It measures on the few of the judge's samples that have the most error in `accuracy`.
  void keep_samples(const Accuracy& accuracy);

  // Of each site as `edits` leave it, or nothing if `proceed` says to stop; it is asked before each site, from any
  // thread. This also settles how much each sample counts.
  std::vector<Noise> noise_of_all(const Edits& edits, const std::function<bool()>& proceed);
  // The site as `edits` leave it. May be called from several threads at once.
  Noise noise_of(size_t site, const Edits& edits) const;
  // The squared error of the site's own values, with a weight site's bias. It needs no run.
  double own_error(size_t site, const Edits& edits) const;

  // The range of each activation's float values on the kept samples, by site.
  std::map<size_t, ValueRange> ranges() const;
  // The float values of activations over all of the judge's samples, by site.
  std::map<size_t, Distribution> distributions(const std::vector<size_t>& sites) const;
  // For the weights of each edit, what must be added to the bias to cancel the mean error that they cause. Sites
  // without a bias to correct, or without enough data, are left out.
  std::map<size_t, std::vector<double>> bias_corrections(const Edits& edits) const;
  size_t sample_count() const { return judge_.stream().indices.size(); }

 private:
  // The names of a site's tensors in the probe graph.
  struct Port {
    std::string input;  // An activation's error, or the weights.
    std::string bias;
    std::string value;  // An activation before its error is added.
  };

  void add_activation_port(size_t site, NameMaker& names, NameSet& identities);
  void add_weight_port(size_t site, NameMaker& names);
  std::vector<size_t> choose_samples(const Accuracy& accuracy) const;
  void carry_state(const TensorMap& results, const TensorMap& sample, const TensorMap& next, TensorMap& inputs) const;
  std::vector<Noise> noise_by_sample(size_t site, const Edits& edits) const;
  Noise weighted(const std::vector<Noise>& by_sample) const;
  Tensor rounding_error(size_t site, const Edits& edits, const TensorMap& sample) const;
  TensorMap weight_inputs(size_t site, const Edits& edits) const;

  const EditableModel& model_;
  const Judge& judge_;
  Graph graph_;  // Here the ports are still constants.
  std::vector<Port> ports_;
  TensorMap neutral_;               // The ports' values that add no error.
  std::vector<TensorMap> samples_;  // Each holds the inputs, and the float activations and outputs.
  Noise signal_;                    // Of each output, over those samples.
  std::vector<Noise> weights_;      // For each sample and output.
  std::optional<PiecewiseModel> pieces_;
  std::optional<Session> tapped_;  // Makes those samples.
};

}  // namespace layerscope
