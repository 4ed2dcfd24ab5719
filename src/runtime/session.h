#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/io.h"
#include "model/graph.h"

namespace layerscope {

// An ONNX Runtime plug-in execution provider.
struct Provider {
  Path library;
  std::map<std::string, std::string> options;
};

struct SessionOptions {
  // Off, each node runs as written. On, the graph runs as a user would deploy it, with fused kernels.
  bool optimize = false;
  // With one thread the values never depend on the thread count; run samples in parallel instead.
  int threads = 1;
  Path profile_prefix;   // Turns the profiler on.
  Path optimized_model;  // Where to save the graph that really runs.
  std::optional<Provider> provider;
  std::map<std::string, std::string> config;  // ONNX Runtime's session entries.
  // Packing speeds up products, but takes time and a copy of their weights. For plain kernels, a large model's float
  // weights are never packed.
  bool pack_weights = true;
};

// A graph made ready to run, with plain kernels in pieces if it is large (runtime/pieces.h).
// `run` may be called from several threads at once.
class Session {
 public:
  // `taps` are the tensors to return: any of the top level, inputs and constants too. Empty means the outputs.
  explicit Session(const Graph& graph, const std::vector<std::string>& taps = {}, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Ignores inputs that the graph does not have. Values without numbers come back opaque, but an output that is a
  // sequence, and that no node reads, as its tensors' elements in a row. `sample` names the inputs in messages.
  TensorMap run(const TensorMap& inputs, const std::string& sample = {}) const;
  // The element types of the taps that nodes make, known without running.
  std::map<std::string, DType> tap_types() const;
  // Stops profiling and returns the profile's file.
  Path end_profiling();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string runtime_version();

}  // namespace layerscope
