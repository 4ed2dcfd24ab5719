#include "hardware/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"
#include "hardware/profile_files.h"
#include "model/node_facts.h"

namespace layerscope {
namespace {

constexpr std::array<std::string_view, 4> precision_names = {"8", "16", "fp16", "float"};
constexpr std::array<std::string_view, 4> precision_synonyms = {"int8", "int16", "float16", "float32"};
constexpr std::array<std::string_view, 3> scale_names = {"asymmetric", "symmetric", "power-of-two"};
constexpr std::array<std::string_view, 2> granularity_names = {"per-channel", "per-tensor"};

template <typename Enum, size_t count>
bool parse_listed(const std::array<std::string_view, count>& names, std::string_view name, Enum& value) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) value = static_cast<Enum>(found - names.begin());
  return found != names.end();
}

// A misspelt operator would stay on the accelerator.
void refuse_idle_removals(const Json& given, const Json& base, const std::string& origin, const std::string& name) {
  if (!given.contains("operators") || !given["operators"].is_object()) return;
  for (const auto& item : given["operators"].items()) {
    if (item.value().is_null() && !(base.contains("operators") && base["operators"].contains(item.key()))) {
      fail("{}: operators: cannot remove '{}', as the {} profile does not list it. To add it, give it limits or {{}}",
           origin, item.key(), name);
    }
  }
}

// The file's content laid over the built-in profile that it is based on.
Json resolve_profile(std::string_view bytes, const std::string& origin) {
  Json given = parse_yaml(bytes, origin);
  if (!given.is_object()) fail("{}: expected a device profile with keys such as 'name' and 'operators'", origin);
  const bool listed = given.contains("operators") && given["operators"].is_array();
  if (listed) {
    Json operators = Json::object();
    for (const Json& op : given["operators"]) {
      if (!op.is_string()) fail("{}: found {} in the list of operators, expected a name", origin, dump_json(op));
      operators[op.get<std::string>()] = Json::object();
    }
    given["operators"] = std::move(operators);
  }
  if (!given.contains("based_on")) return given;

  const Json base_name = given["based_on"];
  const auto base = profile_files().find(base_name.is_string() ? to_lower(base_name.get<std::string>()) : "");
  if (base == profile_files().end()) {
    fail("{}: found based_on: {}, expected one of {}", origin, dump_json(base_name),
         join(built_in_profile_names(), ", "));
  }
  Json merged = resolve_profile(base->second, base->first);
  for (const char* own_key : {"name", "description", "aliases"}) merged.erase(own_key);
  if (listed) merged.erase("operators");
  refuse_idle_removals(given, merged, origin, base->first);
  given.erase("based_on");
  merged.merge_patch(given);
  return merged;
}

void spell_conditions(Json& rules) {
  for (Json& rule : rules) {
    for (Json& conditions : rule) {
      for (Json& condition : conditions) {
        if (condition.is_number() || condition.is_boolean()) condition = dump_json(condition);
      }
    }
  }
}

// Attribute values are compared as text, whether YAML read them as words or as numbers.
void spell_allowed_values(Json& profile) {
  if (!profile.contains("operators")) return;
  for (Json& limits : profile["operators"]) {
    if (limits.contains("rules")) spell_conditions(limits["rules"]);
    if (!limits.contains("allow")) continue;
    for (Json& values : limits["allow"]) {
      if (!values.is_array()) values = Json::array({values});
      for (Json& value : values) {
        if (value.is_number()) value = fmt::format("{}", value.get<double>());
      }
    }
  }
}

// A misspelt key would silently lift a limit.
void refuse_unknown_keys(const Json& given, const Json& known, const std::string& where) {
  if (given.is_array() && known.is_array()) {
    for (size_t i = 0; i < std::min(given.size(), known.size()); ++i) refuse_unknown_keys(given[i], known[i], where);
  }
  if (!given.is_object() || !known.is_object()) return;
  for (const auto& item : given.items()) {
    if (!known.contains(item.key())) {
      std::vector<std::string> keys;
      for (const auto& other : known.items()) keys.push_back(other.key());
      const bool is_digits = item.value().is_null() && parse_double(item.key());  // As from "{int8: 2,048}".
      fail("{}: found the key '{}', expected one of {}{}", where, item.key(), join(keys, ", "),
           is_digits ? ". Write numbers without commas" : "");
    }
    refuse_unknown_keys(item.value(), known[item.key()], where + ": " + item.key());
  }
}

// What the file itself says about the profile's fields. Merging drops the keys without a value, known or not.
Json own_keys(std::string_view bytes, const std::string& origin) {
  Json given = parse_yaml(bytes, origin);
  given.erase("based_on");
  if (!given.contains("operators") || !given["operators"].is_object()) return given;
  Json kept = Json::object();
  for (const auto& item : given["operators"].items()) {
    if (item.value().is_null()) continue;
    kept[item.key()] = Json::object();
    kept[item.key()].merge_patch(item.value());
    for (const auto& limit : item.value().items()) {
      if (limit.value().is_null()) kept[item.key()][limit.key()] = nullptr;
    }
  }
  given["operators"] = std::move(kept);
  return given;
}

void check_figure(double figure, const std::string& origin, const std::string& key) {
  if (!std::isfinite(figure) || figure <= 0) {
    fail("{}: expected a number above 0 for {}. Add 'based_on: {}' to take what the file leaves out from that profile",
         origin, key, default_profile);
  }
}

void check_processor(const Processor& processor, const std::string& origin, const std::string& key) {
  check_figure(processor.clock_mhz, origin, key + ".clock_mhz");
  check_figure(processor.vector_bytes, origin, key + ".vector_bytes");
  check_figure(processor.lanes.value_or(1), origin, key + ".lanes");
  check_figure(processor.setup_cycles.value_or(1), origin, key + ".setup_cycles");
  check_figure(processor.spill_slowdown.value_or(1), origin, key + ".spill_slowdown");
  check_figure(processor.wide_slowdown.value_or(1), origin, key + ".wide_slowdown");
  const MacRates& rates = processor.macs_per_cycle;
  std::optional<double> slowest;
  for (const auto& rate : {rates.int8, rates.int16, rates.fp16, rates.fp32}) {
    if (rate && !(slowest && *slowest < *rate)) slowest = rate;
  }
  check_figure(slowest.value_or(0), origin, key + ".macs_per_cycle");
}

void check_conditions(const std::map<std::string, std::string>& conditions, const std::string& where) {
  const std::vector<std::string> facts = node_fact_names();
  for (const auto& [fact, condition] : conditions) {
    if (std::ranges::count(facts, fact) == 0)
      fail("{}: found '{}', expected one of {}", where, fact, join(facts, ", "));
    for (const std::string_view word : split_words(condition)) {
      const size_t number = std::min(word.find_first_not_of("<>="), word.size());
      if (number > 0 && (word[0] == '=' || !parse_double(word.substr(number)))) {
        fail("{}: {}: found '{}', expected a comparison without a blank, such as <=4", where, fact, condition);
      }
    }
  }
}

void check_profile(const DeviceProfile& profile, const std::string& origin) {
  for (const auto& [op, limits] : profile.operators) {
    for (const auto& [name, rule] : limits.rules) {
      for (const auto& conditions : {rule.when, rule.needs})
        check_conditions(conditions, fmt::format("{}: {}: {}", origin, op, name));
    }
  }
  if (profile.accelerator) check_processor(*profile.accelerator, origin, "accelerator");
  check_processor(profile.cpu, origin, "cpu");
  if (profile.memory.empty()) fail("{}: found no memory levels, expected at least one", origin);
  for (const MemoryLevel& level : profile.memory) {
    if (level.name.empty()) fail("{}: found a memory level without a name", origin);
    check_figure(level.gb_per_s, origin, level.name + ".gb_per_s");
    if (&level != &profile.memory.back()) check_figure(level.size_kb.value_or(0), origin, level.name + ".size_kb");
  }
  if (profile.quantization.scales.empty() || profile.quantization.weight_scales.empty()) {
    fail("{}: found an empty list under 'quantization', expected at least the default", origin);
  }
}

}  // namespace

std::string_view to_string(Precision precision) {
  return precision == Precision::int4 ? "4" : precision_names.at(static_cast<size_t>(precision));
}
std::string_view to_string(Scales scales) { return scale_names.at(static_cast<size_t>(scales)); }
std::string_view to_string(Granularity granularity) { return granularity_names.at(static_cast<size_t>(granularity)); }

bool parse_name(std::string_view name, Precision& precision) {
  return parse_listed(precision_names, name, precision) || parse_listed(precision_synonyms, name, precision);
}
bool parse_name(std::string_view name, Scales& scales) { return parse_listed(scale_names, name, scales); }
bool parse_name(std::string_view name, Granularity& granularity) {
  return parse_listed(granularity_names, name, granularity);
}

int bit_width(Precision precision) {
  if (precision <= Precision::int8) return precision == Precision::int4 ? 4 : 8;
  return precision == Precision::float32 ? 32 : 16;
}

std::optional<double> MacRates::at(Precision precision) const {
  return std::array{int8, int16, fp16, fp32}.at(static_cast<size_t>(std::max(precision, Precision::int8)));
}

bool DeviceProfile::allows(Precision precision) const {
  return precision == Precision::float32 || (accelerator && accelerator->macs_per_cycle.at(precision));
}

Precision DeviceProfile::default_precision() const {
  for (const Precision precision : {Precision::int8, Precision::int16, Precision::float16}) {
    if (allows(precision)) return precision;
  }
  return Precision::float32;
}

DeviceProfile parse_profile(std::string_view bytes, const std::string& origin) {
  Json json = resolve_profile(bytes, origin);
  spell_allowed_values(json);
  DeviceProfile profile;
  from_json(json, profile, origin + ": profile");
  refuse_unknown_keys(own_keys(bytes, origin), to_json(profile), origin);
  check_profile(profile, origin);
  if (profile.name.empty()) profile.name = Path(origin).stem().string();
  return profile;
}

DeviceProfile load_profile(const std::string& name_or_path) {
  std::error_code ignored;
  // A file goes before an alias, though not before a name.
  const bool is_file =
      !profile_files().contains(to_lower(name_or_path)) && std::filesystem::is_regular_file(name_or_path, ignored);
  if (const auto stem = is_file ? std::nullopt : find_built_in_profile(name_or_path))
    return parse_profile(profile_files().at(*stem), *stem);
  if (!std::filesystem::exists(name_or_path, ignored)) {
    fail("found no device profile '{}': expected a YAML file or one of {}", name_or_path,
         join(built_in_profile_names(), ", "));
  }
  return parse_profile(read_file(name_or_path), name_or_path);
}

std::optional<std::string> find_built_in_profile(const std::string& name) {
  if (profile_files().contains(to_lower(name))) return to_lower(name);
  for (const auto& [stem, text] : profile_files()) {
    if (std::ranges::count(parse_profile(text, stem).aliases, to_lower(name)) > 0) return stem;
  }
  return std::nullopt;
}

std::vector<std::string> built_in_profile_names() {
  std::vector<std::string> names;
  for (const auto& [name, text] : profile_files()) names.push_back(name);
  return names;
}

}  // namespace layerscope
