#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"

namespace layerscope {

// A backend's option: `--name VALUE` on the command line, and a keyword in Python.
struct OptionSpec {
  std::string name;        // Without dashes in front: "device-profile".
  std::string value_name;  // "FILE"; empty for a switch.
  std::string help;
  bool for_any_target = false;  // It takes effect even where no target is of its backend.
  bool per_shard = false;       // It changes no figure, so each shard may have a value of its own.
};

// The options that the user gave, by name. A switch that is on holds "true".
using Settings = std::map<std::string, std::vector<std::string>>;

std::optional<std::string> setting(const Settings& settings, const std::string& name);
std::vector<std::string> setting_list(const Settings& settings, const std::string& name);

struct FlagSpec {
  enum class Takes { nothing, one, one_each_time, a_list_one_by_one, a_list };

  std::string names;  // "-o,--output", or a bare word for a positional argument.
  std::string value_name;
  std::string help;
  std::string group;
  Takes takes = Takes::one;
  std::function<void(const std::string&)> receive;  // Called for each value.
  bool required = false;
  std::vector<std::string> choices;
};

// The flags of one command. Bound variables must outlive parsing: keep them in a shared_ptr that the action holds.
class Flags {
 public:
  // The help heading of the flags that follow.
  void group(const std::string& heading) { group_ = heading; }
  // T is std::string, int, int64_t or double, an optional number, or a vector of strings, which takes one value each
  // time that the flag is given.
  template <typename T>
  void option(const std::string& names, T& value, const std::string& value_name, const std::string& help);
  // One flag followed by several values.
  void list(const std::string& names, std::vector<std::string>& values, const std::string& value_name,
            const std::string& help);
  // "--exact" sets the value; "!--no-timing" clears it; "--a,!--no-a" does both.
  void toggle(const std::string& names, bool& value, const std::string& help);
  // Calls `receive` for each value given. An empty `value_name` makes it a switch that receives "true".
  void callback(const std::string& names, const std::string& value_name, const std::string& help,
                const std::function<void(const std::string&)>& receive);
  void setting(const OptionSpec& option, Settings& settings);
  // These apply to the flag added last.
  void required() { all.back().required = true; }
  void choices(const std::vector<std::string>& allowed) { all.back().choices = allowed; }

  std::vector<FlagSpec> all;
  std::vector<std::string>
      common;  // If any are named, `--help` shows only these flags, and `--help-all` the others too.
  std::vector<std::string>* unknown = nullptr;  // If set, unknown arguments go here and are not refused.

 private:
  std::string group_ = "Options";
};

// Does the work once the flags are parsed, and returns the exit status. Results go to standard output.
using Action = std::function<int(Progress&)>;

struct Command {
  std::string path;  // "diff", or two words for a nested command.
  std::string help;
  std::function<Action(Flags&)> define;
  std::string program;  // In place of a path: the executable is this command when it is called by this name.
};

}  // namespace layerscope
