#pragma once

#include <memory>

#include "backends/onnx/feeder.h"
#include "tensor/sample.h"

namespace layerscope {

// A source's samples as a converted model takes them.
class FedSamples final : public SampleSource {
 public:
  FedSamples(std::shared_ptr<const SampleSource> source, Feeder feeder)
      : source_(std::move(source)), feeder_(std::move(feeder)) {}

  size_t size() const override { return source_->size(); }
  Sample load(size_t index) const override {
    Sample sample = source_->load(index);
    sample.inputs = feeder_.feed(sample.inputs);
    return sample;
  }

 private:
  std::shared_ptr<const SampleSource> source_;
  Feeder feeder_;
};

}  // namespace layerscope
