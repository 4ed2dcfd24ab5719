#pragma once

#include <optional>
#include <string_view>

#include "base/text.h"

// Defines an enum whose values are stored and printed as they are spelt here. `keep_name` also takes a name that a
// later version stored: it becomes a value beyond those listed, which is written back as it was read.
#define LAYERSCOPE_ENUM(Name, ...)                                                                           \
  enum class Name { __VA_ARGS__ };                                                                           \
  inline std::string_view to_string(Name value) { return enum_name(#__VA_ARGS__, static_cast<int>(value)); } \
  inline std::string_view format_as(Name value) { return to_string(value); }                                 \
  inline void keep_name(std::string_view name, Name& value) {                                                \
    value = static_cast<Name>(kept_enum_value(#__VA_ARGS__, name));                                          \
  }                                                                                                          \
  inline bool parse_name(std::string_view name, Name& value) {                                               \
    const std::optional<int> listed = listed_enum_value(#__VA_ARGS__, name);                                 \
    if (listed) value = static_cast<Name>(*listed);                                                          \
    return listed.has_value();                                                                               \
  }

namespace layerscope {

// `names` is a list such as "a, b, c".
std::string_view enum_name(std::string_view names, int value);
std::optional<int> listed_enum_value(std::string_view names, std::string_view name);
int kept_enum_value(std::string_view names, std::string_view name);

}  // namespace layerscope
