#pragma once

#include <memory>
#include <vector>

#include "base/notes.h"
#include "tensor/sample.h"

namespace layerscope {

// Some of a source's samples, numbered from 0.
class PickedSamples final : public SampleSource {
 public:
  PickedSamples(std::shared_ptr<const SampleSource> source, std::vector<size_t> indices)
      : source_(std::move(source)), indices_(std::move(indices)) {}

  size_t size() const override { return indices_.size(); }
  Notes notes() const override { return source_->notes(); }
  Sample load(size_t index) const override {
    Sample sample = source_->load(indices_.at(index));
    sample.index = index;
    return sample;
  }

 private:
  std::shared_ptr<const SampleSource> source_;
  std::vector<size_t> indices_;
};

}  // namespace layerscope
