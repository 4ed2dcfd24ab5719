#pragma once

#include <tuple>

// Lists a struct's fields, which gives it a JSON form under the same names; see base/json.h.
#define LAYERSCOPE_FIELDS(...)                          \
  auto fields() { return std::tie(__VA_ARGS__); }       \
  auto fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr const char* field_names = #__VA_ARGS__

// For a struct that extends another: the two share one JSON object.
#define LAYERSCOPE_FIELDS_AFTER(base, ...) \
  using Extends = base;                    \
  LAYERSCOPE_FIELDS(__VA_ARGS__)
