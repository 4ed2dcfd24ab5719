#pragma once

#include <optional>
#include <string>
#include <vector>

#include "result/task.h"
#include "tensor/tensor.h"

namespace layerscope {

// Neighbouring columns of an output, seen as a table with a row for each box.
struct BoxColumns {
  std::string output;
  int64_t width = 1;        // Of the whole table.
  bool transposed = false;  // The output holds one column after the other.
  int64_t first = 0;
  int64_t count = 1;
  LAYERSCOPE_FIELDS(output, width, transposed, first, count);
};

// Centre and size; two corners; the corners with y first; the top left corner and the size.
LAYERSCOPE_ENUM(BoxForm, cxcywh, xyxy, yxyx, xywh)
LAYERSCOPE_ENUM(ScoreForm, probability, sigmoid, softmax)

// Where a detector's outputs hold what.
struct DetectorLayout {
  BoxColumns boxes;
  BoxColumns scores;                     // One for each class, or the one score of each box in a list.
  std::optional<BoxColumns> objectness;  // Multiplies the scores.
  std::optional<BoxColumns> classes;     // Only a list after NMS has these.
  std::optional<std::string> count;      // The output that says how many rows of a list are in use.
  BoxForm form = BoxForm::cxcywh;
  ScoreForm score_form = ScoreForm::probability;
  bool normalized = false;  // Coordinates run from 0 to 1.
  std::optional<int64_t> background;
  int64_t height = 0;  // Of the input, in the first sample.
  int64_t width = 0;
  std::vector<int64_t> categories;  // With labels, each class's id there, or -1.
  LAYERSCOPE_FIELDS(boxes, scores, objectness, classes, count, form, score_form, normalized, background, height, width,
                    categories);

  std::vector<std::string> outputs() const;
};

// The values of some columns.
class BoxTable {
 public:
  BoxTable(const BoxColumns& columns, const TensorMap& outputs);
  int64_t rows() const { return rows_; }
  float at(int64_t row, int64_t column = 0) const { return first_[row * row_step_ + column * column_step_]; }

 private:
  Tensor floats_;
  int64_t rows_;
  int64_t row_step_;
  int64_t column_step_;
  const float* first_;
};

// One sample's outputs, read by a layout that must outlive this. Boxes are in the pixels of an input of that size.
class BoxReader {
 public:
  BoxReader(const DetectorLayout& layout, const TensorMap& outputs, int64_t height, int64_t width);

  int64_t rows() const { return rows_; }
  // With neither score nor class.
  Detection box(int64_t row) const;
  // Each score above `least`, and the row that it is in.
  std::vector<std::pair<Detection, int64_t>> candidates(float least) const;
  float score(int64_t row, int64_t column) const;
  // After NMS, highest score first.
  std::vector<Detection> detections(float least) const;

 private:
  const DetectorLayout* layout_;
  BoxTable boxes_;
  BoxTable scores_;
  std::optional<BoxTable> objectness_;
  std::optional<BoxTable> classes_;
  std::vector<float> log_sums_;  // For a softmax, of each row.
  int64_t rows_;
  float x_scale_;
  float y_scale_;
};

// The score from which a box is one that a user would see.
inline constexpr float confident_score = 0.25F;

// Intersection over union. On a crowd, the share of `box` that lies in it.
double overlap(const Detection& box, const Detection& other, bool other_is_crowd = false);

}  // namespace layerscope
