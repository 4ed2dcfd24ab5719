#pragma once

// Slow to compile: include it from .cpp files only.

#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "base/notes.h"

namespace layerscope {

using Json = nlohmann::ordered_json;

// Accepts a BOM and UTF-16, and refuses deep nesting. `origin` names the file in messages.
Json parse_json(std::string_view bytes, const std::string& origin);
// Strict JSON, with invalid UTF-8 replaced. An indent of -1 gives one line.
std::string dump_json(const Json& json, int indent = -1);

namespace json_detail {

template <typename T>
concept HasFields = requires { T::field_names; };
// An enum is stored by name, through `to_string(value)` and `parse_name(text, value)` in its own namespace.
template <typename T>
concept Enum = std::is_enum_v<T>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Map = requires { typename T::mapped_type; };
template <typename T>
concept List = requires(T value) { value.emplace_back(); };

// Removes and returns the first name of "a, b, c".
std::string next_name(std::string_view& names);
void set_member(Json& object, std::string name, Json value);
void append_members(Json& object, Json more);
const Json* find_member(const Json& object, const std::string& name);
void expect(bool matches, const Json& json, const std::string& where, const char* expected);

}  // namespace json_detail

// NaN and infinities become null.
template <typename T>
Json to_json(const T& value) {
  using namespace json_detail;
  if constexpr (HasFields<T>) {
    Json object = Json::object();
    std::string_view names = T::field_names;
    std::apply([&](const auto&... field) { (set_member(object, next_name(names), layerscope::to_json(field)), ...); },
               value.fields());
    if constexpr (requires { typename T::Extends; }) {
      append_members(object, layerscope::to_json<typename T::Extends>(value));
    }
    return object;
  } else if constexpr (Enum<T>) {
    return std::string(to_string(value));
  } else if constexpr (std::is_same_v<T, Notes>) {
    return value.texts();
  } else if constexpr (Optional<T>) {
    return value ? layerscope::to_json(*value) : Json();
  } else if constexpr (Map<T>) {
    Json object = Json::object();
    for (const auto& [key, item] : value) set_member(object, key, layerscope::to_json(item));
    return object;
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(layerscope::to_json(item));
    return list;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::isfinite(value) ? Json(value) : Json();
  } else {
    return value;
  }
}

// Unknown members are ignored and missing ones keep their defaults. Null is NaN for a plain number.
template <typename T>
void from_json(const Json& json, T& value, const std::string& where) {
  using namespace json_detail;
  if constexpr (Optional<T>) {
    value.reset();
    if (!json.is_null()) layerscope::from_json(json, value.emplace(), where);
  } else if constexpr (std::is_floating_point_v<T>) {
    expect(json.is_number() || json.is_null(), json, where, "a number");
    value = json.is_null() ? std::numeric_limits<T>::quiet_NaN() : json.get<T>();
  } else if (json.is_null()) {
    return;
  } else if constexpr (HasFields<T>) {
    expect(json.is_object(), json, where, "an object");
    std::string_view names = T::field_names;
    const auto read = [&](auto& field) {
      const std::string name = next_name(names);
      if (const Json* member = find_member(json, name)) layerscope::from_json(*member, field, where + "." + name);
    };
    std::apply([&](auto&... field) { (read(field), ...); }, value.fields());
    if constexpr (requires { typename T::Extends; }) layerscope::from_json<typename T::Extends>(json, value, where);
  } else if constexpr (requires { keep_name("", value); }) {
    expect(json.is_string(), json, where, "a name");
    keep_name(json.get<std::string>(), value);
  } else if constexpr (Enum<T>) {
    expect(json.is_string() && parse_name(json.get<std::string>(), value), json, where, "a known name");
  } else if constexpr (std::is_same_v<T, Notes>) {
    std::vector<std::string> texts;
    layerscope::from_json(json, texts, where);
    for (const std::string& text : texts) value.gap("{}", text);
  } else if constexpr (Map<T>) {
    expect(json.is_object(), json, where, "an object");
    value.clear();
    for (auto item = json.begin(); item != json.end(); ++item) layerscope::from_json(*item, value[item.key()], where);
  } else if constexpr (List<T>) {
    expect(json.is_array(), json, where, "a list");
    value.clear();
    for (const Json& item : json) layerscope::from_json(item, value.emplace_back(), where);
  } else if constexpr (std::is_same_v<T, bool>) {
    expect(json.is_boolean(), json, where, "true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    expect(json.is_number_integer() && (std::is_signed_v<T> || json >= 0), json, where, "a whole number in range");
    value = json.get<T>();
  } else {
    expect(json.is_string(), json, where, "a string");
    value = json.get<std::string>();
  }
}

}  // namespace layerscope
