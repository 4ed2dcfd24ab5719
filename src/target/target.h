#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/io.h"
#include "base/notes.h"
#include "base/progress.h"
#include "model/graph.h"
#include "result/deployment.h"
#include "result/result.h"
#include "tensor/encoding.h"
#include "tensor/sample.h"

namespace layerscope {

// What a target without a graph knows about one of its tensors. What it leaves out is inferred from the values.
struct TargetTensor {
  std::string name;                  // Unique; the key in `Target::run`'s results.
  std::vector<std::string> aliases;  // Other names it may have in the reference, likeliest first.
  // Without a type, `run` returns the file's bytes as flat uint8. Without a shape, it returns a flat tensor.
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> valid_shape;        // The leading part of `shape` that is not padding.
  std::optional<Permutation> permutation;  // Takes its axes to the reference's.
  // How the device holds it, along its own axes. Integer values are codes; float values are already real.
  std::optional<Encoding> encoding;
};

// A tensor as a model file numbers, names and stores it, and so as its runtime would dump it.
struct StoredTensor {
  std::string name;  // In the target's graph.
  std::string name_in_file;
  size_t number = 0;
  Shape shape;
  std::optional<Encoding> encoding;
  bool is_constant = false;
};

// What there is to pair with the reference: a graph, a list of tensors, or only a compiler's artifacts.
enum class TargetForm { graph, tensor_list, no_values };

struct TargetInfo {
  std::string name;  // For people, and for `stages[]`.
  std::string kind;
  std::string path;
  std::optional<std::string> sha256;
  bool simulated = false;
  // A target has a graph or a list of tensors. The graph is in exact form (runtime/exact.h), is paired by structure,
  // and any of its tensors can be selected. The list is in execution order as far as that is known.
  std::shared_ptr<const Graph> graph;
  TensorMap computed_constants;  // What the graph's constant nodes make, as far as the target holds that anyway.
  std::vector<TargetTensor> tensors;
  std::vector<StoredTensor> stored_tensors;  // Of a graph from another format, for the dumps of a later stage.
  std::optional<size_t> sample_count;        // For recorded values: how many samples there are.
  size_t batch_size = 1;                     // How many samples `run` would like at once.
  bool concurrent = false;                   // `run` may be called from several threads at once.
  bool on_provider = false;                  // The graph runs on a device's kernels, which taps may change.
  bool takes_inputs = true;                  // False for recorded values, which ignore a sample's inputs.
  Notes notes;                               // Read at the end of the run, so a target may add to them.

  TargetForm form() const {
    return graph ? TargetForm::graph : (tensors.empty() ? TargetForm::no_values : TargetForm::tensor_list);
  }
  bool has_values() const { return form() != TargetForm::no_values; }
};

// The part of the reference that one of the target's tensors ends.
struct Region {
  std::string tensor;              // The reference's name for it.
  std::vector<std::string> nodes;  // Back to the nearest paired tensors, in graph order.
};

struct DeploymentRequest {
  const Graph* reference = nullptr;       // Null for artifacts inspected alone.
  const ValueInfos* values = nullptr;     // The reference's types and shapes; null likewise.
  const SampleSource* samples = nullptr;  // May be null.
  std::map<std::string, Region> regions;  // By the target's tensor name.
  bool timing = true;
  Progress* progress = nullptr;
};

// Whatever stands opposite the float model. It may lack any part; the defaults say "not available".
class Target {
 public:
  virtual ~Target() = default;
  virtual const TargetInfo& info() const = 0;

  // Called once before anything else that involves samples. A device may run these to learn its tensors.
  virtual void prepare(std::span<const Sample> /*first_samples*/) {}
  // Chooses the tensors that later runs must return. Never called during a run.
  virtual void select(const std::vector<std::string>& /*tensors*/) {}
  // For each sample, the selected tensors under the target's names; a missing dump is left out. Samples come in any
  // order and may come again. If a device fails, throw Error(device), or return the samples that were finished and
  // throw on the next call.
  virtual std::vector<TensorMap> run(std::span<const Sample> samples) = 0;
  // The outputs of the run that a user would deploy, with nothing probed, named and laid out as `run` gives them.
  // Empty if there is no such run.
  virtual std::vector<TensorMap> run_deployed(std::span<const Sample> /*samples*/) { return {}; }

  // Likewise for a model that is cut off after one tensor, which is its only output.
  virtual std::vector<TensorMap> run_cut(std::span<const Sample> /*samples*/, const std::string& /*tensor*/) {
    return {};
  }

  virtual Deployment deployment(const DeploymentRequest& /*request*/) { return {}; }
  // The source model's topology, for artifacts inspected without it.
  virtual ModelGraph source_graph() const { return {}; }
  // Stages the target's own files, such as a quantized model, beside the result.
  virtual void save(const Path& /*folder*/, FileTransaction& /*transaction*/) const {}
};

}  // namespace layerscope
