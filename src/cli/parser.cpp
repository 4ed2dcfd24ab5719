// Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include <fmt/format.h>
#include <sstream>
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"

namespace layerscope::cli {
namespace {

void add_flag(CLI::App& app, const FlagSpec& flag) {
  CLI::Option* added = nullptr;
  if (flag.takes == FlagSpec::Takes::nothing) {
    added = app.add_flag_callback(flag.names, [receive = flag.receive] { receive("true"); }, flag.help);
  } else {
    added = app.add_option(flag.names, flag.help)->type_name(flag.value_name);
    if (flag.takes >= FlagSpec::Takes::one_each_time) added->take_all();
    if (flag.takes >= FlagSpec::Takes::a_list_one_by_one) added->expected(1, -1);
    added->allow_extra_args(flag.takes == FlagSpec::Takes::a_list);
    if (!flag.choices.empty()) added->check(CLI::IsMember(flag.choices).description(""));
    added->each(flag.receive)->required(flag.required);
  }
  if (flag.names.starts_with('-')) added->group(flag.group);
}

void add_standard_flags(CLI::App& app) {
  app.set_help_flag("-h,--help", "Show the common flags")->group("Options");
  app.set_help_all_flag("--help-all", "Show every flag")->group("Options");
  app.set_version_flag("--version", std::string("layerscope ") + version(), "Show the version")->group("Options");
}

void hide_uncommon_flags(CLI::App& app, const std::vector<std::string>& common) {
  std::vector<std::string> shown = {"--help", "--help-all", "--config"};
  shown.insert(shown.end(), common.begin(), common.end());
  size_t hidden = 0;
  for (CLI::Option* option : app.get_options([](const CLI::Option* one) { return one->nonpositional(); })) {
    if (std::ranges::any_of(shown, [&](const std::string& name) { return option->check_name(name); })) continue;
    option->group("");
    ++hidden;
  }
  app.footer(fmt::format("--help-all shows {} more flags.", hidden));
}

// CLI11 splits a value at its commas, also one such as 104,117,123.
std::vector<std::string> config_values(const CLI::ConfigItem& item) {
  const auto is_number = [](const std::string& text) {
    return text.find_first_not_of("0123456789.+-/e") == std::string::npos;
  };
  return std::ranges::all_of(item.inputs, is_number) ? std::vector{join(item.inputs, ",")} : item.inputs;
}

// Gives the file's values to the flags that the command line has left alone. A command's own section comes first.
void apply_config(CLI::App& app, const std::string& own_section, const std::string& file) {
  std::istringstream text(replace_all(decode_text(read_file(file)), "\u00a0", " "));
  std::vector<CLI::ConfigItem> items = CLI::ConfigTOML().from_config(text);
  std::erase_if(items, [](const CLI::ConfigItem& item) { return item.name == "++" || item.name == "--"; });
  std::ranges::stable_partition(items, [](const CLI::ConfigItem& item) { return !item.parents.empty(); });
  const std::vector<Command> commands = all_commands();
  for (const CLI::ConfigItem& item : items) {
    const std::string section = to_lower(join(item.parents, " "));
    if (!section.empty() && section != own_section) {
      if (std::ranges::none_of(commands, [&](const Command& one) { return one.path + one.program == section; }))
        fail("{}: found the section [{}], expected the name of a command", file, join(item.parents, "."));
      continue;
    }
    const std::string name = to_lower(item.name.substr(std::min(item.name.find_first_not_of('-'), item.name.size())));
    CLI::Option* option = nullptr;
    for (const std::string& spelling : {"--" + name, "--" + replace_all(name, "_", "-"), name}) {
      if (option == nullptr) option = app.get_option_no_throw(spelling);
    }
    if (option == nullptr || !option->get_configurable()) {
      fail("{}: found '{}', expected a flag of `{}` and its value, as in `threads = 4`; --help-all lists them", file,
           item.name, own_section);
    }
    if (option->empty()) option->add_result(config_values(item));
  }
}

void add_config_flag(CLI::App& app, const Command& command) {
  const auto apply = [&app, section = command.path + command.program](const std::string& file) {
    apply_config(app, section, file);
  };
  app.add_option_function<std::string>("--config", apply, "Read flags from a TOML or INI file, as `name = value`")
      ->type_name("FILE")
      ->group("Options")
      ->configurable(false)
      ->callback_priority(CLI::CallbackPriority::First);
}

struct DefinedCommand {
  CLI::App* app = nullptr;
  Flags flags;
  Action action;
};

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

int run_arguments(int count, const char* const* arguments, Progress& progress) {
  std::vector<Command> commands = all_commands();
  const std::string called = count > 0 ? Path(arguments[0]).filename().string() : "";
  const std::string program = std::ranges::count(commands, called, &Command::program) > 0 ? called : "";
  std::erase_if(commands, [&](const Command& command) { return command.program != program; });

  CLI::App root(
      program.empty() ? "Finds the layer at fault when a converted neural network goes wrong." : commands[0].help,
      program.empty() ? "layerscope" : program);
  add_standard_flags(root);
  if (program.empty()) root.require_subcommand(0, 1);
  std::vector<DefinedCommand> defined;
  for (const Command& command : commands) {
    auto& [app, flags, action] = defined.emplace_back(program.empty() ? &add_subcommand(root, command) : &root);
    if (program.empty()) add_standard_flags(*app);
    add_config_flag(*app, command);
    action = command.define(flags);
    for (const FlagSpec& flag : flags.all) add_flag(*app, flag);
    app->allow_extras(flags.unknown != nullptr);
  }

  try {
    root.parse(count, arguments);
  } catch (const CLI::CallForAllHelp&) {
    return root.exit(CLI::CallForHelp());
  } catch (const CLI::ParseError& error) {
    for (const auto& [app, flags, action] : defined) {
      if (!flags.common.empty()) hide_uncommon_flags(*app, flags.common);
    }
    return root.exit(error) == 0 ? 0 : 2;
  }
  for (const auto& [app, flags, action] : defined) {
    if (!app->parsed()) continue;
    if (flags.unknown != nullptr) *flags.unknown = app->remaining();
    return action(progress);
  }
  std::cerr << root.help();
  return 2;
}

}  // namespace layerscope::cli
