#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/io.h"
#include "samples/samples.h"

namespace layerscope {

enum class LabelKind { none, classes, boxes, arrays };

// In the pixels of the original picture.
struct TrueBox {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  int64_t category = 0;
  bool crowd = false;
};

// The right answer for one sample, in the members of its kind.
struct Truth {
  int64_t label = 0;
  int64_t picture = 0;  // COCO's image id.
  int64_t height = 0;
  int64_t width = 0;
  std::vector<TrueBox> boxes;
  Path array;  // A mask or a clean signal, read when its sample runs.
};

struct Category {
  int64_t id = 0;
  std::string name;
};

struct Labels {
  LabelKind kind = LabelKind::none;
  std::string origin;
  std::vector<Truth> samples;
  std::vector<Category> categories;  // By rising id.
  ImageOptions image;                // How pictures become inputs: boxes and masks go the same way.
};

// A file of classes, COCO's JSON, or a folder of masks or arrays. Fails unless every sample has its label.
Labels open_labels(const Path& path, const SampleSource& samples, const ImageOptions& image);

// A mask's class numbers as height x width, or any array.
Tensor read_label_array(const Path& path);

}  // namespace layerscope
