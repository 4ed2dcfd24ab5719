#include "target/flags.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {
namespace {

template <typename T>
void store_flag(const std::string& flag, const std::string& text, T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    value = text;
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!parse_double(text)) fail("{}: found '{}', expected a number such as 30 or 0.95", flag, text);
    value = *parse_double(text);
  } else if constexpr (std::is_integral_v<T>) {
    const std::optional<int64_t> number = parse_int(text);
    if (!number || !std::in_range<T>(*number)) fail("{}: found '{}', expected a whole number", flag, text);
    value = static_cast<T>(*number);
  } else {
    store_flag(flag, text, value.emplace());
  }
}

}  // namespace

std::optional<std::string> setting(const Settings& settings, const std::string& name) {
  const std::vector<std::string> values = setting_list(settings, name);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::vector<std::string> setting_list(const Settings& settings, const std::string& name) {
  return settings.contains(name) ? settings.at(name) : std::vector<std::string>{};
}

template <typename T>
void Flags::option(const std::string& names, T& value, const std::string& value_name, const std::string& help) {
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    list(names, value, value_name, help);
    if (names.starts_with('-')) all.back().takes = FlagSpec::Takes::a_list_one_by_one;
  } else {
    const auto receive = [names, &value](const std::string& text) { store_flag(names, text, value); };
    all.push_back({names, value_name, help, group_, FlagSpec::Takes::one, receive});
  }
}

using Text = const std::string&;
template void Flags::option(Text, std::string&, Text, Text);
template void Flags::option(Text, int&, Text, Text);
template void Flags::option(Text, int64_t&, Text, Text);
template void Flags::option(Text, double&, Text, Text);
template void Flags::option(Text, std::optional<int64_t>&, Text, Text);
template void Flags::option(Text, std::optional<double>&, Text, Text);
template void Flags::option(Text, std::vector<std::string>&, Text, Text);

void Flags::list(Text names, std::vector<std::string>& values, Text value_name, Text help) {
  all.push_back({names, value_name, help, group_, FlagSpec::Takes::a_list, [&](Text text) { values.push_back(text); }});
}

void Flags::toggle(Text names, bool& value, Text help) {
  const std::vector<std::string_view> parts = split(names, ',');
  for (const std::string_view name : parts) {
    const bool clears = name.starts_with('!');
    callback(std::string(name.substr(clears ? 1 : 0)), "", name == parts.front() ? help : "The opposite",
             [&value, clears](Text) { value = !clears; });
  }
}

void Flags::callback(Text names, Text value_name, Text help, const std::function<void(Text)>& receive) {
  const auto takes = value_name.empty() ? FlagSpec::Takes::nothing : FlagSpec::Takes::one_each_time;
  all.push_back({names, value_name, help, group_, takes, receive});
}

void Flags::setting(const OptionSpec& option, Settings& settings) {
  callback("--" + option.name, option.value_name, option.help,
           [&settings, name = option.name](Text value) { settings[name].push_back(value); });
}

}  // namespace layerscope
