#include "fix/cost.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "hardware/roofline.h"

namespace layerscope {

CostModel::CostModel(const EditableModel& model, const DeviceProfile& profile,
                     const std::map<std::string, double>& known_us)
    : model_(model), profile_(profile), readers_(model.sites.size()) {
  for (const Product& product : model.products) {
    const auto known = known_us.find(product.node);
    for (const Operand& operand : {product.input, product.weights}) {
      if (operand.site) readers_[*operand.site].push_back(corrections_.size());
    }
    const double estimate = mac_time_us(product, product.input.precision, product.weights.precision);
    corrections_.push_back(known == known_us.end() ? 1 : known->second / estimate);
  }
  start_us_ = time_us({});
}

double CostModel::mac_time_us(const Product& product, Precision input, Precision weights) const {
  const auto time_at = [&](Precision precision) {
    const bool on_cpu =
        !profile_.accelerator || (precision == Precision::float32 && !profile_.accelerator->macs_per_cycle.fp32);
    return roofline(profile_, {.macs = product.macs, .precision = precision, .on_cpu = on_cpu}).time_us.value_or(0);
  };
  if (input == weights || std::max(input, weights) == Precision::float32) return time_at(std::max(input, weights));
  // Each operand's width counts as a factor, so a mixed product lies halfway between the two pure ones.
  return std::sqrt(time_at(input) * time_at(weights));
}

double CostModel::memory_time_us(size_t site, Precision precision) const {
  const double bytes = static_cast<double>(model_.sites[site].elements) * bit_width(precision) / 8;
  // As in a layer's roofline, weights come from the last level, and an activation stays in the nearest one that has
  // room for another like it.
  const std::vector<MemoryLevel>& memory = profile_.memory;
  const size_t level =
      model_.sites[site].weight ? memory.size() - 1 : home_level(memory, {.input_bytes = bytes, .output_bytes = bytes});
  return bytes / (memory[level].gb_per_s * 1e3);
}

double CostModel::time_us(const Edits& edits) const {
  double total = 0;
  for (size_t i = 0; i < model_.products.size(); ++i) {
    const Product& product = model_.products[i];
    total += corrections_[i] *
             mac_time_us(product, precision_at(edits, product.input), precision_at(edits, product.weights));
  }
  for (size_t i = 0; i < model_.sites.size(); ++i) total += memory_time_us(i, precision_at(model_, edits, i));
  return total;
}

double CostModel::added_cost(const Edits& edits, const std::map<size_t, Precision>& changes) const {
  double added = 0;
  std::set<size_t> products;
  for (const auto& [site, precision] : changes) {
    added += memory_time_us(site, precision) - memory_time_us(site, precision_at(model_, edits, site));
    products.insert(readers_[site].begin(), readers_[site].end());
  }
  const auto now = [&](const Operand& operand) { return precision_at(edits, operand); };
  const auto then = [&](const Operand& operand) {
    return operand.site && changes.contains(*operand.site) ? changes.at(*operand.site) : now(operand);
  };
  for (const size_t i : products) {
    const Product& product = model_.products[i];
    added += corrections_[i] * (mac_time_us(product, then(product.input), then(product.weights)) -
                                mac_time_us(product, now(product.input), now(product.weights)));
  }
  return start_us_ > 0 ? 100 * added / start_us_ : 0;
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
