#pragma once

#include <map>
#include <string>
#include <string_view>

#include "result/result.h"

namespace layerscope {

inline constexpr size_t terminal_width = 100;
inline constexpr const char* simulation_banner =
    "SIMULATION: layerscope rounded and ran this model itself; it is not a vendor's result.\n";

// `text` after `lead`, broken between words. Later lines start under its first word, or `hang` columns further in.
std::string wrapped(const std::string& lead, std::string_view text, size_t hang = 0);

// Cuts what a result's long names share, never what tells them apart. Each is cut alike wherever it appears.
class ShortNames {
 public:
  explicit ShortNames(const Result& result);
  std::string of(const std::string& name) const;
  // Cuts the names that stand in single quotes, except a flag's value, which is there to be copied.
  std::string within(std::string_view prose) const;

 private:
  std::map<std::string, std::string, std::less<>> short_forms_;
};

}  // namespace layerscope
