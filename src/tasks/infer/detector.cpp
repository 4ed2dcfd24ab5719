#include "tasks/infer/detector.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "tasks/infer/categories.h"
#include "tasks/picture.h"

namespace layerscope {
namespace {

// Fewer rows than this are no grid of anchors or set of queries.
constexpr int64_t fewest_anchors = 16;
// Boxes may reach past the picture, and a few on the empty ground may be anything.
constexpr double furthest_reach = 2.5;
// Anchors cover the picture: in each quarter of it lies the centre of at least this share of their boxes.
constexpr double least_quarter_share = 0.02;
constexpr double nearly_all = 0.98;
constexpr double score_rounding = 1e-3;

// Reads a detector's layout from the shapes and values of its outputs.
class LayoutFinder {
 public:
  LayoutFinder(const TaskEvidence& evidence, const PictureShape& input) : evidence_(evidence), input_(input) {}

  std::optional<DetectorLayout> find(const std::vector<std::string>& outputs) const {
    std::vector<BoxColumns> tables;
    for (const std::string& output : outputs) {
      for (const BoxColumns& table : tables_in(output)) tables.push_back(table);
    }
    for (const auto read :
         {&LayoutFinder::separate_outputs, &LayoutFinder::joined_list, &LayoutFinder::joined_anchors}) {
      for (const BoxColumns& table : tables) {
        std::optional<DetectorLayout> layout = (this->*read)(table, tables);
        if (layout && settle_boxes(*layout) && (layout->classes || covers_picture(*layout)))
          return with_count(*layout, outputs);
      }
    }
    return std::nullopt;
  }

 private:
  using Tables = std::vector<BoxColumns>;

  static BoxColumns part(BoxColumns table, int64_t first, int64_t count = 1) {
    table.first = first;
    table.count = count;
    return table;
  }
  int64_t rows(const BoxColumns& table) const {
    return static_cast<int64_t>(evidence_.first(table.output).size()) / table.width;
  }

  // The ways to see an output as a table, the one with more rows first.
  Tables tables_in(const std::string& output) const {
    const Shape& shape = evidence_.first(output).shape();
    const Shape sizes = without_ones(shape);
    const auto table = [&](int64_t width, bool transposed) { return BoxColumns{output, width, transposed, 0, width}; };
    if (shape.empty() || sizes.size() > 2) return {};
    if (sizes.size() < 2)
      return shape.size() > 1 && shape.back() > 1 ? Tables{table(1, false), table(shape.back(), false)}
                                                  : Tables{table(1, false)};
    Tables tables = {table(sizes[1], false), table(sizes[0], true)};
    if (sizes[0] < sizes[1]) std::swap(tables[0], tables[1]);
    std::erase_if(tables, [](const BoxColumns& one) { return one.width == 0; });
    return tables;
  }

  // The share of the rows, in all samples, that pass; 1 if there are none.
  template <typename Test>
  double share_of_rows(const BoxColumns& columns, const Test& passes) const {
    double passed = 0;
    double all = 0;
    std::vector<float> row(columns.count);
    for (const TensorMap& sample : evidence_.samples) {
      const BoxTable table(columns, sample);
      for (int64_t at = 0; at < table.rows(); ++at) {
        for (int64_t column = 0; column < columns.count; ++column) row[column] = table.at(at, column);
        passed += passes(row) ? 1 : 0;
        all += 1;
      }
    }
    return all > 0 ? passed / all : 1;
  }
  template <typename Test>
  bool all_values(const BoxColumns& columns, const Test& passes) const {
    return share_of_rows(columns, [&](const std::vector<float>& row) { return std::ranges::all_of(row, passes); }) == 1;
  }
  // The unused rows of a list hold 0 or -1.
  bool are_scores(const BoxColumns& columns) const {
    return all_values(
        columns, [](float value) { return (value >= -score_rounding && value <= 1 + score_rounding) || value == -1; });
  }
  bool are_whole(const BoxColumns& columns) const {
    return all_values(columns, [](float value) { return value == std::round(value) && value >= -1; });
  }

  // Boxes in one output; scores for each class, or a score and a class, in others.
  std::optional<DetectorLayout> separate_outputs(const BoxColumns& boxes, const Tables& tables) const {
    if ((boxes.width != 4 && boxes.width != 5) || !is_float(evidence_.first(boxes.output).dtype())) return std::nullopt;
    Tables others = tables;
    std::erase_if(others,
                  [&](const BoxColumns& other) { return other.output == boxes.output || rows(other) != rows(boxes); });
    // Where all are whole, as in an empty list, types and names tell the classes from the scores.
    std::ranges::stable_sort(others, {}, [&](const BoxColumns& other) {
      return std::pair(is_float(evidence_.first(other.output).dtype()), !mentions(other.output, {"class", "label"}));
    });
    const auto classes =
        std::ranges::find_if(others, [&](const BoxColumns& other) { return other.width == 1 && are_whole(other); });
    DetectorLayout layout{.boxes = part(boxes, 0, 4)};
    if (classes != others.end()) layout.classes = *classes;
    if (boxes.width == 5) others = {part(boxes, 4)};
    for (const BoxColumns& scores : others) {
      if (!is_float(evidence_.first(scores.output).dtype())) continue;
      layout.scores = scores;
      if (layout.classes) {
        if (scores.output != layout.classes->output && scores.count == 1 && are_scores(scores)) return layout;
      } else if (boxes.width == 4 && rows(boxes) >= fewest_anchors && settle_scores(layout)) {
        return layout;
      }
    }
    return std::nullopt;
  }

  // One list after NMS: box, score and class; or after the picture's number, as in YOLOv7 and in OpenVINO.
  std::optional<DetectorLayout> joined_list(const BoxColumns& table, const Tables& /*tables*/) const {
    struct Order {
      int64_t width, boxes, score, label;
    };
    for (const Order& order :
         {Order{6, 0, 4, 5}, {6, 0, 5, 4}, {6, 2, 1, 0}, {7, 1, 6, 5}, {7, 1, 5, 6}, {7, 3, 2, 1}}) {
      DetectorLayout layout{.boxes = part(table, order.boxes, 4),
                            .scores = part(table, order.score),
                            .classes = part(table, order.label)};
      if (!table.transposed && table.width == order.width && are_whole(*layout.classes) && are_scores(layout.scores) &&
          (order.width == 6 || are_whole(part(table, 0))))
        return layout;
    }
    return std::nullopt;
  }

  // YOLOv8's box and class scores for each anchor, or YOLOv5's, with an objectness between them.
  std::optional<DetectorLayout> joined_anchors(const BoxColumns& table, const Tables& /*tables*/) const {
    if (table.width < 5 || rows(table) < fewest_anchors) return std::nullopt;
    DetectorLayout layout{.boxes = part(table, 0, 4), .scores = part(table, 4, table.width - 4)};
    if (!are_scores(layout.scores)) return std::nullopt;
    if (table.width > 5 && has_objectness(layout.scores)) {
      layout.objectness = part(table, 4);
      layout.scores = part(table, 5, table.width - 5);
    }
    return is_mostly_ground(layout) ? std::optional(layout) : std::nullopt;
  }

  // A high objectness comes with a high class score, where one class rarely comes with another. And class scores that
  // need an objectness are high on the empty ground too.
  bool has_objectness(const BoxColumns& scores) const {
    const size_t named = evidence_.class_names().size();
    if (std::cmp_equal(named, scores.count) || std::cmp_equal(named + 1, scores.count))
      return std::cmp_less(named, scores.count);
    const auto rest = [](const std::vector<float>& row) { return *std::max_element(row.begin() + 1, row.end()); };
    const double objects =
        share_of_rows(scores, [](const std::vector<float>& row) { return row[0] > confident_score; });
    const double with_class = share_of_rows(
        scores, [&](const std::vector<float>& row) { return std::min(row[0], rest(row)) > confident_score; });
    if (objects > 0) return with_class > 0.8 * objects;
    return share_of_rows(scores, [&](const std::vector<float>& row) {
             return rest(row) > 0.05 && rest(row) > 10 * row[0];
           }) > 0.5;
  }

  // Most anchors find nothing, which tells a detector from other tables of values between 0 and 1.
  bool is_mostly_ground(const DetectorLayout& layout) const {
    const auto found_little = [&](const TensorMap& sample) {
      const BoxReader reader(layout, sample, input_.height, input_.width);
      return 2 * std::ssize(reader.candidates(confident_score)) < reader.rows();
    };
    return std::ranges::any_of(evidence_.samples, found_little);
  }

  // Finds whether scores are logits, and whether the first or the last class is the empty ground.
  bool settle_scores(DetectorLayout& layout) const {
    const BoxColumns& scores = layout.scores;
    layout.background.reset();
    for (const int64_t column : {int64_t{0}, scores.count - 1}) {
      const auto leads = [&](const std::vector<float>& row) {
        return std::ranges::max_element(row) - row.begin() == column && row[column] > 0.5;
      };
      if (scores.count > 1 && share_of_rows(scores, leads) > 0.5) layout.background = column;
    }
    layout.score_form =
        are_scores(scores) ? ScoreForm::probability : (layout.background ? ScoreForm::softmax : ScoreForm::sigmoid);
    return is_mostly_ground(layout);
  }

  // Corners are in order, where a size is often below the centre's coordinate.
  bool settle_boxes(DetectorLayout& layout) const {
    using Row = std::vector<float>;
    const auto holds = [&](const auto& test) { return share_of_rows(layout.boxes, test) >= nearly_all; };
    const auto within = [&](double side) {
      return holds([&](const Row& box) {
        return std::ranges::all_of(box, [&](float at) { return at >= -side && at <= furthest_reach * side; });
      });
    };
    layout.form =
        holds([](const Row& box) { return box[2] >= box[0] && box[3] >= box[1]; }) ? BoxForm::xyxy : BoxForm::cxcywh;
    // An empty list shows nothing, and most lists are in pixels.
    layout.normalized = within(1) && !all_values(layout.boxes, [](float at) { return at == 0 || at == -1; });
    std::tie(layout.height, layout.width) = std::pair(input_.height, input_.width);
    return (layout.form == BoxForm::xyxy || holds([](const Row& box) { return box[2] >= 0 && box[3] >= 0; })) &&
           within(static_cast<double>(std::max(input_.height, input_.width)));
  }

  // Raw offsets from anchors, which the application still has to decode, do not.
  bool covers_picture(const DetectorLayout& layout) const {
    const BoxReader reader(layout, evidence_.samples.front(), input_.height, input_.width);
    const auto [width, height] = std::pair<float, float>(input_.width, input_.height);
    double quarters[4] = {};
    double inside = 0;
    for (int64_t row = 0; row < reader.rows(); ++row) {
      const Detection box = reader.box(row);
      const float x = (box.left + box.right) / 2 / width;
      const float y = (box.top + box.bottom) / 2 / height;
      if (!(std::min(x, y) >= 0 && std::max(x, y) <= 1 && box.right - box.left < 1.5 * width)) continue;
      inside += 1;
      quarters[(x < 0.5 ? 0 : 1) + (y < 0.5 ? 0 : 2)] += 1;
    }
    const auto rows = static_cast<double>(reader.rows());
    return inside >= 0.8 * rows && std::ranges::min(quarters) >= least_quarter_share * rows;
  }

  DetectorLayout with_count(DetectorLayout layout, const std::vector<std::string>& outputs) const {
    const std::vector<std::string> used = layout.outputs();
    for (const std::string& output : outputs) {
      if (layout.classes && std::ranges::count(used, output) == 0 && evidence_.first(output).size() == 1 &&
          are_whole({output}))
        layout.count = output;
    }
    return layout;
  }

  const TaskEvidence& evidence_;
  PictureShape input_;
};

std::string describe_layout(const DetectorLayout& layout) {
  const char* forms[] = {"cx, cy, w, h", "x1, y1, x2, y2", "y1, x1, y2, x2", "x, y, w, h"};
  const std::string boxes = fmt::format("boxes ({}, {})", forms[static_cast<int>(layout.form)],
                                        layout.normalized ? "from 0 to 1" : "in pixels");
  if (layout.classes) return "a list after NMS of " + boxes + ", scores and classes";
  return fmt::format(
      "{}{} and {}{}", boxes, layout.objectness ? ", objectness" : "",
      count_of(layout.scores.count, layout.score_form == ScoreForm::probability ? "class score" : "class logit"),
      layout.background ? fmt::format(", with class {} for the ground", *layout.background) : "");
}

}  // namespace

std::optional<Task> infer_detector(const TaskEvidence& evidence, const std::vector<std::string>& outputs,
                                   Notes& notes) {
  Task task{.kind = TaskKind::detect, .input = evidence.picture_input(), .class_names = evidence.class_names()};
  if (task.input.empty()) return std::nullopt;
  task.detector = LayoutFinder(evidence, *picture_shape(evidence.first(task.input).shape())).find(outputs);
  if (!task.detector) return std::nullopt;
  if (evidence.request.labels.kind == LabelKind::boxes) fit_to_labels(evidence, task, notes);
  task.outputs = task.detector->outputs();
  task.reading = describe_layout(*task.detector);
  return task;
}

}  // namespace layerscope
