#include "commands/run_record.h"

#include <unistd.h>

#include "base/io.h"

namespace layerscope {
namespace {

void list_options(const Json& given, const Json& defaults, const std::string& prefix,
                  std::map<std::string, std::string>& list) {
  for (auto member = given.begin(); member != given.end(); ++member) {
    const Json fallback = defaults.is_object() ? defaults.value(member.key(), Json()) : Json();
    if (*member == fallback) continue;
    if (member->is_object()) {
      list_options(*member, fallback, member.key() == "settings" ? prefix : prefix + member.key() + ".", list);
    } else {
      const Json& value = member->is_array() && member->size() == 1 ? member->front() : *member;
      list[prefix + member.key()] = value.is_string() ? value.get<std::string>() : dump_json(value);
    }
  }
}

}  // namespace

std::map<std::string, std::string> changed_options(const Json& given, const Json& defaults) {
  std::map<std::string, std::string> list;
  list_options(given, defaults, "", list);
  return list;
}

void check_writable(const std::string& output) {
  if (output.empty()) return;
  Path existing = std::filesystem::absolute(output);
  std::error_code ignored;
  while (!std::filesystem::exists(existing, ignored) && existing.has_relative_path()) existing = existing.parent_path();
  if (!std::filesystem::is_directory(existing, ignored))
    fail("{}: cannot write there: {} is a file", output, existing.string());
  if (access(existing.c_str(), W_OK) != 0)
    fail("{}: cannot write there: {} is read-only for you", output, existing.string());
}

}  // namespace layerscope
