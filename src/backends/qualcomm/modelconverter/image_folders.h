#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/io.h"
#include "base/progress.h"
#include "model/graph.h"
#include "tensor/sample.h"

namespace layerscope::qualcomm {

// modelconverter's --image-dirs: file i of every folder makes sample i.
class ImageFolders {
 public:
  // `words` is one folder, or pairs of an input's name and its folder. A folder may be in a bucket.
  ImageFolders(const std::vector<std::string>& words, std::optional<int64_t> subset, Progress& progress);

  // Images are stretched to the input's size with a bicubic filter, and stay 0..255 in BGR order.
  std::shared_ptr<const SampleSource> samples_for(const Graph& model) const;

 private:
  TempFolder downloads_;
  std::vector<std::pair<std::string, std::vector<Path>>> files_;  // By input; the name is empty for a lone folder.
};

}  // namespace layerscope::qualcomm
