#pragma once

#include <memory>
#include <string>
#include <vector>

#include "target/backend.h"

namespace layerscope {

// Another toolchain's model, said in ONNX's operators. It has no deployed run and no measured times, as what this
// computer's fused kernels make of it says nothing about that toolchain.
class GraphTarget : public Target {
 public:
  // `model` stands for the file at the request's location.
  GraphTarget(const Graph& model, const std::string& kind, const TargetRequest& request);

  const TargetInfo& info() const override { return info_; }
  void prepare(std::span<const Sample> first_samples) override { runner_->prepare(first_samples); }
  void select(const std::vector<std::string>& tensors) override { runner_->select(tensors); }
  std::vector<TensorMap> run(std::span<const Sample> samples) override { return runner_->run(samples); }

 protected:
  std::shared_ptr<Target> runner_;
  TargetInfo info_;
};

// The file's name. Conversions often keep the reference's, and then it is the whole path.
std::string model_target_name(const TargetRequest& request);

}  // namespace layerscope
