#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "tensor/sample.h"

// The library's commands for a host language: options and results cross as JSON, and arrays as tensors.
namespace layerscope::bridge {

struct HostTensor {
  std::string name;
  Tensor tensor;
  std::string encoding;  // An Encoding as JSON, or empty.
};

// What one command leaves for later ones, such as a connected device.
struct Session {
  std::any kept;
};

// What the host supplies in place of files. Calls may come from any thread.
class Host : public Progress {
 public:
  // The next arrays by input name, or nothing at the end.
  virtual std::optional<TensorMap> next_sample() = 0;
  // The tensors that one of the host's targets gives for these inputs, in execution order.
  virtual std::vector<HostTensor> run_target(const std::string& location, const TensorMap& inputs) = 0;
  // Its outputs when nothing is tapped; none if it has no such run.
  virtual std::vector<HostTensor> run_deployed(const std::string& location, const TensorMap& inputs) = 0;
  // JSON with `layers` and `totals` as in a Deployment, but with the target's own tensors as each layer's `nodes`.
  virtual std::string time_target(const std::string& location, const TensorMap& inputs) = 0;
  // The user's own metric of one side's outputs; see MetricFunction.
  virtual double run_metric(const TensorMap& outputs, const Sample& sample, const TensorMap& reference,
                            std::optional<int64_t> label) = 0;
};

// `request` holds `options`, and may hold `data` ("arrays" or "stream"), `callables` (the host's targets) and `metric`
// (its name).
std::string run_command(const std::string& command, const std::string& request, Host& host, Session& session);
// The command's options with their defaults, and the backends' options.
std::string describe_options(const std::string& command);

}  // namespace layerscope::bridge
