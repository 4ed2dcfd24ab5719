#include "backends/tidl/tidlrunner/config_values.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

namespace layerscope::tidl {
namespace {

void append_scalars(const Json& json, std::vector<std::string>& values) {
  if (json.is_structured()) {
    for (const Json& item : json) append_scalars(item, values);
  } else if (!json.is_null()) {
    values.push_back(json.is_string() ? json.get<std::string>() : dump_json(json));
  }
}

void flatten_config(const Json& json, const std::string& key, std::map<std::string, std::vector<std::string>>& flat) {
  if (!json.is_object()) {
    append_scalars(json, flat[key]);
    return;
  }
  for (auto item = json.begin(); item != json.end(); ++item) {
    flatten_config(*item, key.empty() ? item.key() : key + "." + item.key(), flat);
  }
}

std::vector<std::string> without_blanks(std::vector<std::string> values) {
  std::erase_if(values, [](const std::string& value) { return trim(value).empty() || value == "None"; });
  return values;
}

}  // namespace

std::optional<bool> parse_truth(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "true" || word == "yes" || word == "1") return true;
  if (word == "false" || word == "no" || word == "0") return false;
  return std::nullopt;
}

ConfigValues::ConfigValues(const Settings& flags) {
  if (const auto path = flags.find("config_path"); path != flags.end() && !path->second.empty()) {
    file_ = path->second.back();
    const Json config = parse_yaml(read_file(file_), file_);
    if (!config.is_object()) fail("{}: found no keys, expected a model config with a 'session' section", file_);
    std::map<std::string, std::vector<std::string>> flat;
    flatten_config(config, "", flat);
    for (auto& [key, values] : flat) entries_[key].values = without_blanks(std::move(values));
  }
  for (const auto& [name, values] : flags) {
    const auto known = std::ranges::find(runner_flags(), name, &RunnerFlag::name);
    entries_[known != runner_flags().end() ? known->key : name] = {without_blanks(values), "--" + name};
  }
}

bool ConfigValues::is_from_flag(const std::string& key) const {
  return mentions(key) && !entries_.at(key).flag.empty();
}

std::string ConfigValues::origin(const std::string& key) const {
  return is_from_flag(key) ? entries_.at(key).flag : file_ + ": " + key;
}

std::vector<std::string> ConfigValues::members(const std::string& key) const {
  std::vector<std::string> found;
  for (const auto& [other, entry] : entries_) {
    if (other.starts_with(key + ".")) found.push_back(other.substr(key.size() + 1));
  }
  return found;
}

std::vector<std::string> ConfigValues::list(const std::string& key) {
  if (!mentions(key)) return {};
  read_.insert(key);
  return entries_.at(key).values;
}

std::vector<std::string> ConfigValues::names(const std::string& key) {
  std::vector<std::string> items;
  for (const std::string& value : list(key)) {
    for (const std::string_view item : split(value, ',')) items.emplace_back(trim(item));
  }
  return without_blanks(std::move(items));
}

std::vector<double> ConfigValues::numbers(const std::string& key) {
  std::vector<double> values;
  for (const std::string& item : names(key)) {
    const std::optional<double> value = parse_double(item);
    if (!value || !std::isfinite(*value)) fail("{}: found '{}', expected a number", origin(key), printable(item));
    values.push_back(*value);
  }
  return values;
}

std::vector<int64_t> ConfigValues::integers(const std::string& key, int64_t least) {
  std::vector<int64_t> values;
  for (const std::string& item : names(key)) {
    const std::optional<int64_t> value = parse_int(item);
    if (!value || *value < least) {
      fail("{}: found '{}', expected a whole number of {} or more", origin(key), printable(item), least);
    }
    values.push_back(*value);
  }
  return values;
}

std::optional<std::string> ConfigValues::text(const std::string& key) {
  const std::vector<std::string> values = list(key);
  if (values.size() > 1) fail("{}: found {} values, expected one", origin(key), values.size());
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::optional<double> ConfigValues::number(const std::string& key) {
  const std::vector<double> values = numbers(key);
  if (values.size() > 1) fail("{}: found '{}', expected one number", origin(key), printable(join(list(key), " ")));
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::optional<int64_t> ConfigValues::integer(const std::string& key, int64_t least) {
  return number(key) ? std::optional(integers(key, least)[0]) : std::nullopt;
}

std::optional<bool> ConfigValues::truth(const std::string& key) {
  const std::optional<std::string> value = text(key);
  if (value && !parse_truth(*value)) fail("{}: found '{}', expected true or false", origin(key), printable(*value));
  return value ? parse_truth(*value) : std::nullopt;
}

std::vector<std::string> ConfigValues::unread() const {
  const auto section_of = [](const std::string& key) { return key.substr(0, key.find('.')); };
  std::vector<std::string> found;
  for (const auto& [key, entry] : entries_) {
    if (entry.values.empty() || read_.contains(key)) continue;
    const bool section_was_read = std::ranges::count(read_, section_of(key), section_of) > 0;
    const std::string name = !entry.flag.empty() ? entry.flag
                             : section_was_read  ? replace_all(key, "session.runtime_options.", "")
                                                 : section_of(key);
    if (std::ranges::count(found, name) == 0) found.push_back(name);
  }
  return found;
}

}  // namespace layerscope::tidl
