#include "tasks/detect/precision.h"

#include <algorithm>

namespace layerscope {

std::vector<Wanted> wanted_boxes(const Truth& truth, const Labels& labels, const DetectorLayout& layout, int64_t height,
                                 int64_t width) {
  const PictureFrame frame = picture_frame(truth.height, truth.width, height, width, labels.image);
  const auto x = [&](double at) { return static_cast<float>(at * frame.x_scale + frame.left); };
  const auto y = [&](double at) { return static_cast<float>(at * frame.y_scale + frame.top); };
  std::vector<Wanted> wanted;
  for (const TrueBox& box : truth.boxes) {
    const int64_t label = std::ranges::find(layout.categories, box.category) - layout.categories.begin();
    wanted.push_back(
        {{x(box.left), y(box.top), x(box.left + box.width), y(box.top + box.height), 1, label}, box.crowd});
  }
  return wanted;
}

std::vector<ScoredBox> match_boxes(const std::vector<Detection>& found, const std::vector<Wanted>& wanted) {
  std::vector<ScoredBox> scored;
  std::vector<uint16_t> taken(wanted.size());
  std::vector<std::pair<size_t, double>> near;
  for (const Detection& box : found) {
    ScoredBox& result = scored.emplace_back(ScoredBox{.score = box.score, .label = static_cast<int32_t>(box.label)});
    near.clear();
    for (size_t place = 0; place < wanted.size(); ++place) {
      if (wanted[place].box.label == box.label)
        near.emplace_back(place, overlap(box, wanted[place].box, wanted[place].crowd));
    }
    for (int threshold = 0; threshold < overlap_thresholds && !near.empty(); ++threshold) {
      const auto bit = static_cast<uint16_t>(1 << threshold);
      const double least = 0.5 + 0.05 * threshold;
      std::optional<std::pair<size_t, double>> best;
      bool on_crowd = false;
      for (const auto& [place, share] : near) {
        if (share < least) continue;
        on_crowd = on_crowd || wanted[place].crowd;
        if (!wanted[place].crowd && (taken[place] & bit) == 0 && (!best || share >= best->second))
          best = {place, share};
      }
      if (best) taken[best->first] |= bit;
      if (best || on_crowd) (best ? result.hits : result.ignored) |= bit;
    }
  }
  return scored;
}

double average_precision(std::span<const ScoredBox> boxes, double wanted, int threshold, size_t left_out_group) {
  constexpr int recall_levels = 101;
  std::vector<double> precisions;  // At each hit.
  double seen = 0;
  for (const ScoredBox& box : boxes) {
    if (box.group == left_out_group || (box.ignored >> threshold & 1) != 0) continue;
    seen += 1;
    if ((box.hits >> threshold & 1) != 0) precisions.push_back(static_cast<double>(precisions.size() + 1) / seen);
  }
  for (size_t hit = precisions.size(); hit > 1; --hit)
    precisions[hit - 2] = std::max(precisions[hit - 2], precisions[hit - 1]);
  double sum = 0;
  size_t hit = 0;
  for (int level = 0; level < recall_levels; ++level) {
    while (hit < precisions.size() && static_cast<double>(hit + 1) / wanted < level * 0.01) ++hit;
    if (hit < precisions.size()) sum += precisions[hit];
  }
  return sum / recall_levels;
}

}  // namespace layerscope
