// Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <tuple>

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
  std::vector<std::tuple<CLI::App*, std::vector<std::string>*, Action>> actions;
  for (const Command& command : commands) {
    CLI::App& app = program.empty() ? add_subcommand(root, command) : root;
    if (program.empty()) add_standard_flags(app);
    Flags flags;
    const Action action = command.define(flags);
    for (const FlagSpec& flag : flags.all) add_flag(app, flag);
    actions.emplace_back(app.allow_extras(flags.unknown != nullptr), flags.unknown, action);
  }

  try {
    root.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return root.exit(error) == 0 ? 0 : 2;
  }
  for (const auto& [app, unknown, action] : actions) {
    if (!app->parsed()) continue;
    if (unknown != nullptr) *unknown = app->remaining();
    return action(progress);
  }
  std::cerr << root.help();
  return 2;
}

}  // namespace layerscope::cli
