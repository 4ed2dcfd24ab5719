#include "base/named_enum.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "base/error.h"

namespace layerscope {
namespace {

constexpr size_t most_later_names = 4096;

// The names that no enum lists. The first is the value -1.
std::deque<std::string> later_names;
std::mutex later_names_mutex;

}  // namespace

std::string_view enum_name(std::string_view names, int value) {
  if (value >= 0) return trim(split(names, ',').at(value));
  const std::scoped_lock lock(later_names_mutex);
  return later_names.at(-1 - value);
}

std::optional<int> listed_enum_value(std::string_view names, std::string_view name) {
  const std::vector<std::string_view> listed = split(names, ',');
  const auto found = std::ranges::find(listed, name, trim);
  return found == listed.end() ? std::nullopt : std::optional<int>(found - listed.begin());
}

int kept_enum_value(std::string_view names, std::string_view name) {
  if (const std::optional<int> listed = listed_enum_value(names, name)) return *listed;
  const std::scoped_lock lock(later_names_mutex);
  const auto place = static_cast<size_t>(std::ranges::find(later_names, name) - later_names.begin());
  if (place == most_later_names)
    fail("found more than {} names that this version does not know, such as '{}'", place, name);
  if (place == later_names.size()) later_names.emplace_back(name);
  return -1 - static_cast<int>(place);
}

}  // namespace layerscope
