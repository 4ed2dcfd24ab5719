#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>

namespace layerscope {

std::string fixed(double value, int decimals) {
  const std::string text = fmt::format("{:.{}f}", value, decimals);
  return text.starts_with('-') && text.find_first_not_of("-0.") == std::string::npos ? text.substr(1) : text;
}

std::string share_text(double share) {
  // Only the whole is "100%".
  if (share >= 0.995 && share < 0.99995) return fmt::format("{:.1f}%", std::min(100 * share, 99.9));
  return share >= 0.1 ? fmt::format("{:.0f}%", 100 * share) : fmt::format("{:.2g}%", std::min(100 * share, 9.9));
}

std::string duration_text(double microseconds) {
  return microseconds >= 1000 ? fmt::format("{:.2f} ms", microseconds / 1000)
                              : fmt::format("{:.{}f} us", microseconds, microseconds < 10 ? 1 : 0);
}

std::string size_text(double bytes) { return fmt::format("{:.0f} KB", std::max(bytes, 0.0) / 1024); }

}  // namespace layerscope
