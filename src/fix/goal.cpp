#include "fix/goal.h"

#include <algorithm>
#include <cmath>

namespace layerscope {

double Goal::allowed_noise() const { return min_sqnr_db ? std::pow(10, -*min_sqnr_db / 10) : 0; }

bool Goal::is_met_by(const Accuracy& accuracy) const {
  return (!min_sqnr_db || accuracy.worst_noise() <= allowed_noise()) &&
         (!min_agreement || accuracy.agreement >= min_agreement);
}

double noise_db(double ratio) { return 10 * std::log10(std::max(ratio, no_noise)); }

double excess(const Noise& noise, const Goal& goal) {
  const double allowed = goal.allowed_noise();
  double sum = 0;
  for (const double part : noise) sum += std::max(part, allowed);
  return sum;
}

double gain_towards(const Goal& goal, const Noise& before, const Noise& after) {
  return noise_db(excess(before, goal)) - noise_db(excess(after, goal));
}

Goal steering_goal(const Goal& goal, const Accuracy& accuracy) {
  return accuracy.worst_noise() <= goal.allowed_noise() ? Goal{} : goal;
}

}  // namespace layerscope
