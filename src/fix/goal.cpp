#include "fix/goal.h"

#include <algorithm>
#include <cmath>
#include "tasks/verdict.h"

namespace layerscope {
namespace {

double judged_noise(const Goal& goal, const Noise& noise, size_t output) {
  return noise[output] * (goal.factors.empty() ? 1 : goal.factors[output]);
}

}  // namespace

double Goal::allowed_noise() const { return min_sqnr_db ? db_to_share(*min_sqnr_db) : 0; }

double Goal::shortfall_db(const Noise& noise) const {
  double worst = 0;
  for (size_t i = 0; i < noise.size(); ++i) worst = std::max(worst, judged_noise(*this, noise, i));
  return noise_db(worst) - noise_db(allowed_noise());
}

bool Goal::is_met_by(const Accuracy& accuracy) const {
  const TaskResult* task = worst_task(accuracy.tasks);
  if (max_drop &&
      (task == nullptr || task->drop > *max_drop + metric_rounding || accuracy.output_noise >= broken_noise))
    return false;
  return (!min_sqnr_db || shortfall_db(accuracy.noise) <= 0) && (!min_agreement || accuracy.agreement >= min_agreement);
}

double Goal::metric_gain(const Accuracy& before, const Accuracy& after) const {
  return max_drop ? before.drop().value_or(0) - after.drop().value_or(0)
                  : 100 * (after.agreement.value_or(0) - before.agreement.value_or(0));
}

double Goal::metric_shortfall_db(const Accuracy& accuracy) const {
  const double of_drop = max_drop ? noise_db(accuracy.drop().value_or(0)) - noise_db(*max_drop) : 0;
  const double of_agreement =
      min_agreement ? noise_db(1 - accuracy.agreement.value_or(0)) - noise_db(1 - *min_agreement) : 0;
  return std::max(of_drop, of_agreement);
}

double noise_db(double ratio) { return 10 * std::log10(std::max(ratio, no_noise)); }

double excess(const Noise& noise, const Goal& goal) {
  const double allowed = goal.allowed_noise();
  double sum = 0;
  for (size_t i = 0; i < noise.size(); ++i) sum += std::max(judged_noise(goal, noise, i), allowed);
  return sum;
}

// Outputs that meet the goal throughout are left out, or many of them would hide any gain in the last one.
double gain_towards(const Goal& goal, const Noise& before, const Noise& after) {
  const double allowed = goal.allowed_noise();
  double old_sum = 0;
  double new_sum = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const double old_noise = std::max(judged_noise(goal, before, i), allowed);
    const double new_noise = std::max(judged_noise(goal, after, i), allowed);
    if (old_noise == allowed && new_noise == allowed) continue;
    old_sum += old_noise;
    new_sum += new_noise;
  }
  return noise_db(old_sum) - noise_db(new_sum);
}

double typical_gain_db(const Accuracy& before, const Accuracy& after) {
  const auto count = static_cast<double>(before.samples.size());
  double sum = 0;
  double squares = 0;
  for (size_t at = 0; at < before.samples.size(); ++at) {
    const std::vector<OutputSums>& guides = before.samples[at]->guides;
    double gain = 0;
    for (size_t i = 0; i < guides.size(); ++i)
      gain += (noise_db(guides[i].noise()) - noise_db(after.samples[at]->guides[i].noise())) /
              static_cast<double>(guides.size());
    sum += gain;
    squares += gain * gain;
  }
  return count < 2 ? 0 : sum / count - 2 * std::sqrt(std::max(squares - sum * sum / count, 0.0) / (count - 1) / count);
}

Goal steering_goal(const Goal& goal, const Accuracy& accuracy) {
  return goal.min_sqnr_db && goal.shortfall_db(accuracy.noise) > 0 ? goal : Goal{.factors = goal.factors};
}

}  // namespace layerscope
