#include "fix/cost.h"

#include <cmath>

#include "hardware/roofline.h"

namespace layerscope {

CostModel::CostModel(const EditableModel& model, const DeviceProfile& profile,
                     const std::map<std::string, double>& known_us)
    : model_(model), profile_(profile) {
  for (const Product& product : model.products) {
    const auto known = known_us.find(product.node);
    corrections_.push_back(known == known_us.end() ? 1 : known->second / mac_time_us(product, {}));
  }
  start_us_ = time_us({});
}

double CostModel::mac_time_us(const Product& product, const Edits& edits) const {
  const auto time_at = [&](Precision precision) {
    const bool on_cpu =
        !profile_.accelerator || (precision == Precision::float32 && !profile_.accelerator->macs_per_cycle.fp32);
    return roofline(profile_, {.macs = product.macs, .precision = precision, .on_cpu = on_cpu}).time_us.value_or(0);
  };
  const Precision input = precision_at(edits, product.input);
  const Precision weights = precision_at(edits, product.weights);
  if (input == weights || std::max(input, weights) == Precision::float32) return time_at(std::max(input, weights));
  // Each operand's width counts as a factor, so a mixed product lies halfway between the two pure ones.
  return std::sqrt(time_at(input) * time_at(weights));
}

double CostModel::time_us(const Edits& edits) const {
  double total = 0;
  for (size_t i = 0; i < model_.products.size(); ++i) total += corrections_[i] * mac_time_us(model_.products[i], edits);
  double bytes = 0;
  for (size_t i = 0; i < model_.sites.size(); ++i) {
    bytes += static_cast<double>(model_.sites[i].elements) * bit_width(precision_at(model_, edits, i)) / 8;
  }
  return total + bytes / (profile_.memory.back().gb_per_s * 1e3);
}

double CostModel::cost(const Edits& edits) const { return start_us_ > 0 ? 100 * (time_us(edits) / start_us_) : 100; }

Figure CostModel::int8_mac_share(const Edits& edits) const {
  double all = 0;
  double narrow = 0;
  for (const Product& product : model_.products) {
    all += product.macs;
    const Precision widest = std::max(precision_at(edits, product.input), precision_at(edits, product.weights));
    if (widest == Precision::int8) narrow += product.macs;
  }
  return all > 0 ? Figure(narrow / all) : std::nullopt;
}

}  // namespace layerscope
