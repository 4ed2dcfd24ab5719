#include "base/json.h"

#include "base/limits.h"
#include "base/text.h"

namespace layerscope {
namespace {

// Copying and printing a JSON value recurse, so depth is checked first: the library's callback for it is quadratic.
void check_depth(std::string_view text, const std::string& origin) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > limits::nesting_depth) {
      fail("{}: nested deeper than the limit of {} levels", origin, limits::nesting_depth);
    }
  }
}

}  // namespace

Json parse_json(std::string_view bytes, const std::string& origin) {
  const std::string text = decode_text(bytes);
  check_depth(text, origin);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    fail("{}: not valid JSON: {}", origin, what.substr(what.find("] ") + 2, 300));
  }
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

namespace json_detail {

std::string next_name(std::string_view& names) {
  const size_t comma = names.find(',');
  std::string name(trim(names.substr(0, comma)));
  names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
  return name;
}

void set_member(Json& object, std::string name, Json value) {
  // Names are unique here, so the linear search of an ordered object is skipped.
  object.get_ref<Json::object_t&>().emplace_back(std::move(name), std::move(value));
}

void append_members(Json& object, Json more) {
  for (auto& [name, value] : more.get_ref<Json::object_t&>()) set_member(object, name, std::move(value));
}

const Json* find_member(const Json& object, const std::string& name) {
  const auto member = object.find(name);
  return member == object.end() ? nullptr : &*member;
}

void expect(bool matches, const Json& json, const std::string& where, const char* expected) {
  if (!matches) fail("{}: found {}, expected {}", where, dump_json(json).substr(0, 60), expected);
}

}  // namespace json_detail
}  // namespace layerscope
