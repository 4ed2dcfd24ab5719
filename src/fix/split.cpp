#include "fix/split.h"

#include <algorithm>
#include <numeric>

#include "fix/editor.h"
#include "fix/goal.h"
#include "fix/piecewise.h"
#include "result/repair.h"

namespace layerscope {
namespace {

std::vector<double> error_shares(const Accuracy& accuracy) {
  std::vector<double> shares = accuracy.sample_shares;
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share = sum > 0 ? share / sum : 0;
  return shares;
}

// Weighted by the outputs' noise.
std::vector<double> signal_shares(const Accuracy& accuracy) {
  std::vector<double> shares(accuracy.samples.size());
  const double all_noise = excess(accuracy.noise) + no_noise;
  for (size_t guide = 0; guide < accuracy.noise.size(); ++guide) {
    double all = 0;
    for (const auto& sample : accuracy.samples) all += sample->guides[guide].signal;
    for (size_t at = 0; at < shares.size() && all > 0; ++at)
      shares[at] += accuracy.samples[at]->guides[guide].signal / all * accuracy.noise[guide] / all_noise;
  }
  return shares;
}

// Whatever faults the model has, this one has only the small error of well-rounded weights.
Graph with_only_weights_rounded(const EditableModel& model) {
  Edits edits;
  for (size_t index = 0; index < model.sites.size(); ++index) {
    edits[index] = model.sites[index].weight ? rounded_anew(model, index, change_kind::weights) : float_edit();
  }
  return graph_to_run(model, edits);
}

// A sample is hard if it has much of the error now, or will have once the faults are repaired. The search needs to
// see the hardest of each kind.
std::vector<size_t> draw_by_hardness(const std::vector<double>& now, const std::vector<double>& repaired,
                                     size_t wanted) {
  std::vector<size_t> order(now.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t position) { return now[position] + repaired[position]; });
  std::vector<size_t> drawn;
  for (const auto* shares : {&repaired, &now}) {
    const auto hardest = static_cast<size_t>(std::ranges::max_element(*shares) - shares->begin());
    if (drawn.size() < wanted && std::erase(order, hardest) > 0) drawn.push_back(hardest);
  }
  const size_t groups = wanted - drawn.size();
  for (size_t group = 1; group <= groups; ++group) drawn.push_back(order[group * order.size() / groups - 1]);

  return drawn;
}

}  // namespace

SampleSplit split_samples(const EditableModel& model, const Judge& judge, const Accuracy& start, size_t most_search,
                          Faults faults) {
  const size_t count = judge.stream().indices.size();
  if (count < 2) return {{0}, {0}};
  SampleSplit split{.search = std::vector<size_t>(std::min((count + 1) / 2, most_search))};
  std::iota(split.search.begin(), split.search.end(), 0);
  if (judge.stream().state.empty()) {
    // Without faults, what is left after a repair goes with the size of the signal.
    const std::vector<double> later =
        faults == Faults::none
            ? signal_shares(start)
            : error_shares(judge.measure(fused_session(with_only_weights_rounded(model), judge.target_names())));
    split.search = draw_by_hardness(error_shares(start), later, split.search.size());
    std::ranges::sort(split.search);
  }
  for (size_t position = 0; position < count; ++position) {
    if (!std::ranges::binary_search(split.search, position)) split.held_out.push_back(position);
  }
  return split;
}

}  // namespace layerscope
