#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "base/io.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"

namespace layerscope::cli {
namespace {

std::vector<const Command*>& registered_commands() {
  static std::vector<const Command*> commands;
  return commands;
}

// CLI11 knows which arguments were left over only after parsing.
std::map<const CLI::App*, std::vector<std::string>*>& unknown_sinks() {
  static std::map<const CLI::App*, std::vector<std::string>*> sinks;
  return sinks;
}

template <typename T>
constexpr bool is_vector = requires(T value) { value.emplace_back(); };

// CLI11 alone would read "30,5" as 305 and "010" as 8.
std::string respell_whole(std::string& text) {
  const std::optional<int64_t> value = parse_int(text);
  if (!value) return fmt::format("found '{}', expected a whole number", text);
  text = std::to_string(*value);
  return "";
}

std::string check_real(const std::string& text) {
  return parse_double(text) ? "" : fmt::format("found '{}', expected a number such as 30 or 0.95", text);
}

template <typename T>
void check_numbers(CLI::Option& option) {
  if constexpr (std::is_floating_point_v<T>) {
    option.check(check_real);
  } else if constexpr (std::is_integral_v<T>) {
    option.transform(CLI::Validator(respell_whole, ""));
  } else if constexpr (!std::is_same_v<T, std::string>) {
    check_numbers<typename T::value_type>(option);
  }
}

void add_standard_flags(CLI::App& app) {
  app.get_help_ptr()->group("Options");
  app.set_version_flag("--version", std::string("layerscope ") + version())->group("Options");
}

CLI::App& add_subcommand(CLI::App& root, const Command& command) {
  const std::vector<std::string_view> words = split_words(command.path);
  CLI::App* parent = &root;
  if (words.size() > 1) {
    const std::string group(words.front());
    parent = root.get_subcommand_no_throw(group);
    const std::string lead = parent == nullptr ? "In place of a vendor's tool: " : parent->get_description() + ", ";
    if (parent == nullptr) parent = root.add_subcommand(group)->require_subcommand(1);
    parent->description(lead + std::string(words.back()));
  }
  return *parent->add_subcommand(std::string(words.back()), command.help);
}

}  // namespace

template <typename T>
void Flags::option(const std::string& names, T& value, const std::string& value_name, const std::string& help) {
  CLI::Option* added = app_->add_option(names, value, help)->type_name(value_name);
  check_numbers<T>(*added);
  if (!names.starts_with('-')) return;
  added->group(group_);
  if constexpr (is_vector<T>) added->allow_extra_args(false);
}

using Text = const std::string&;
template void Flags::option(Text, std::string&, Text, Text);
template void Flags::option(Text, int&, Text, Text);
template void Flags::option(Text, int64_t&, Text, Text);
template void Flags::option(Text, double&, Text, Text);
template void Flags::option(Text, std::optional<std::string>&, Text, Text);
template void Flags::option(Text, std::optional<int64_t>&, Text, Text);
template void Flags::option(Text, std::optional<double>&, Text, Text);
template void Flags::option(Text, std::vector<std::string>&, Text, Text);
template void Flags::option(Text, std::vector<int64_t>&, Text, Text);
template void Flags::option(Text, std::vector<double>&, Text, Text);

void Flags::list(const std::string& names, std::vector<std::string>& values, const std::string& value_name,
                 const std::string& help) {
  app_->add_option(names, values, help)->type_name(value_name)->group(group_);
}

void Flags::toggle(const std::string& names, bool& value, const std::string& help) {
  // One flag for each name, as CLI11 would show its own notation for negation in the help.
  const std::vector<std::string_view> parts = split(names, ',');
  for (const std::string_view name : parts) {
    const bool clears = name.starts_with('!');
    const std::string text = name == parts.front() ? help : "The opposite";
    app_->add_flag_callback(
            std::string(name.substr(clears ? 1 : 0)), [&value, clears] { value = !clears; }, text)
        ->group(group_);
  }
}

void Flags::callback(const std::string& names, const std::string& value_name, const std::string& help,
                     const std::function<void(const std::string&)>& receive) {
  if (value_name.empty()) {
    app_->add_flag_callback(names, [receive] { receive("true"); }, help)->group(group_);
    return;
  }
  app_->add_option(names, help)->type_name(value_name)->take_all()->each(receive)->group(group_);
}

void Flags::required() { app_->get_options().back()->required(); }

void Flags::choices(const std::vector<std::string>& allowed) {
  app_->get_options().back()->check(CLI::IsMember(allowed).description(""));
}

void Flags::keep_unknown(std::vector<std::string>& unknown) {
  app_->allow_extras();
  unknown_sinks()[app_] = &unknown;
}

Command::Command(std::string path, int rank, std::string help, std::function<Action(Flags&)> define,
                 std::string program)
    : path(std::move(path)), rank(rank), help(std::move(help)), define(std::move(define)), program(std::move(program)) {
  registered_commands().push_back(this);
}

Parsed parse_arguments(int count, const char* const* arguments) {
  std::vector<const Command*> commands = registered_commands();
  std::ranges::sort(commands, {}, &Command::rank);
  const std::string program = count > 0 ? Path(arguments[0]).filename().string() : "";
  const auto direct = std::ranges::find(commands, program, &Command::program);
  const bool is_direct = !program.empty() && direct != commands.end();

  CLI::App root(is_direct ? (*direct)->help : "Finds the layer at fault when a converted neural network goes wrong.",
                is_direct ? program : "layerscope");
  std::vector<std::pair<CLI::App*, Action>> actions;
  const auto define = [&](CLI::App& app, const Command& command) {
    add_standard_flags(app);
    Flags flags(app);
    actions.emplace_back(&app, command.define(flags));
  };
  if (is_direct) {
    define(root, **direct);
  } else {
    add_standard_flags(root);
    root.require_subcommand(0, 1);
    for (const Command* command : commands) define(add_subcommand(root, *command), *command);
  }

  try {
    root.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return {.status = root.exit(error) == 0 ? 0 : 2};
  }
  for (const auto& [app, unknown] : unknown_sinks()) *unknown = app->remaining();
  for (const auto& [app, action] : actions) {
    if (app->parsed()) return {.action = action};
  }
  std::cerr << root.help();
  return {.status = 2};
}

}  // namespace layerscope::cli
