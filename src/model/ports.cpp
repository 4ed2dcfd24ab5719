#include "model/ports.h"

#include <algorithm>

namespace layerscope {

namespace {

// A conversion often fixes the open sizes, most often the batch to 1.
int64_t least_elements(const ValueInfo& port) {
  if (!port.shape) return -1;
  Shape shape = *port.shape;
  std::ranges::replace(shape, -1, 1);
  return element_count(shape);
}

// Ids and masks stay wide integers, where real values may become codes.
bool holds_indices(const ValueInfo& port) {
  return port.dtype == DType::boolean || (is_integer(port.dtype) && bit_width(port.dtype) > 16);
}

// Greater is likelier, and 0 says nothing.
int likeness(const ValueInfo& a, const ValueInfo& b) {
  const bool fits = a.shape && b.shape && shapes_agree(*a.shape, *b.shape);
  const bool same_size = least_elements(a) == least_elements(b);
  if (!fits && !same_size) return 0;
  return (fits ? 4 : 0) + (same_size ? 2 : 0) + (holds_indices(a) == holds_indices(b) ? 1 : 0);
}

}  // namespace

bool shapes_agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; });
}

std::vector<std::pair<std::string, std::string>> match_ports(const std::vector<ValueInfo>& reference,
                                                             const std::vector<ValueInfo>& target) {
  std::map<std::string, std::string> partners;
  std::vector<ValueInfo> spare;
  for (const ValueInfo& port : target) {
    if (std::ranges::count(reference, port.name, &ValueInfo::name) > 0) {
      partners[port.name] = port.name;
    } else {
      spare.push_back(port);
    }
  }
  constexpr int most_alike = 7;
  const int least_alike = reference.size() == target.size() ? 0 : 1;
  for (int wanted = most_alike; wanted >= least_alike; --wanted) {
    for (const ValueInfo& port : reference) {
      if (partners.contains(port.name)) continue;
      const auto partner =
          std::ranges::find(spare, wanted, [&](const ValueInfo& other) { return likeness(port, other); });
      if (partner == spare.end()) continue;
      partners[port.name] = partner->name;
      spare.erase(partner);
    }
  }
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const ValueInfo& port : reference) {
    if (partners.contains(port.name)) pairs.emplace_back(port.name, partners.at(port.name));
  }
  return pairs;
}

}  // namespace layerscope
