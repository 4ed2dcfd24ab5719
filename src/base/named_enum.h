#pragma once

#include <algorithm>

#include "base/text.h"

// Defines an enum whose values are stored and printed as they are spelt here.
#define LAYERSCOPE_ENUM(Name, ...)                                              \
  enum class Name { __VA_ARGS__ };                                              \
  inline std::string_view to_string(Name value) {                               \
    return trim(split(#__VA_ARGS__, ',').at(static_cast<size_t>(value)));       \
  }                                                                             \
  inline std::string_view format_as(Name value) { return to_string(value); }    \
  inline bool parse_name(std::string_view name, Name& value) {                  \
    const std::vector<std::string_view> names = split(#__VA_ARGS__, ',');       \
    const auto found = std::ranges::find(names, name, trim);                    \
    if (found != names.end()) value = static_cast<Name>(found - names.begin()); \
    return found != names.end();                                                \
  }
