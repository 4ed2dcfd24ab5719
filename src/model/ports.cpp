#include "model/ports.h"

#include <algorithm>

namespace layerscope {

std::vector<std::pair<std::string, std::string>> match_ports(const std::vector<ValueInfo>& reference,
                                                             const std::vector<ValueInfo>& target) {
  std::vector<std::pair<std::string, std::string>> pairs;
  const auto lists = [](const std::vector<ValueInfo>& ports, const std::string& name) {
    return std::ranges::find(ports, name, &ValueInfo::name) != ports.end();
  };
  std::vector<ValueInfo> spare;
  for (const ValueInfo& port : target) {
    if (!lists(reference, port.name)) spare.push_back(port);
  }
  const auto count_of_elements = [](const ValueInfo& port) {
    return port.shape && is_fixed(*port.shape) ? element_count(*port.shape) : -1;
  };
  for (const ValueInfo& port : reference) {
    if (lists(target, port.name)) {
      pairs.emplace_back(port.name, port.name);
      continue;
    }
    auto partner = std::ranges::find(spare, count_of_elements(port), count_of_elements);
    if (partner == spare.end() && reference.size() == target.size()) partner = spare.begin();
    if (partner == spare.end()) continue;
    pairs.emplace_back(port.name, partner->name);
    spare.erase(partner);
  }
  return pairs;
}

}  // namespace layerscope
