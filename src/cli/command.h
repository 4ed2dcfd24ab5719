#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"

// Only cli/parser.cpp includes CLI11, which is slow to compile.
namespace CLI {
class App;
}

namespace layerscope::cli {

// The flags of one command. Bound variables must outlive parsing: keep them in a shared_ptr that the action holds.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(&app) {}

  // The help heading of the flags that follow.
  void group(const std::string& heading) { group_ = heading; }
  // `names` is "-o,--output", or a bare word for a positional argument. T is std::string, int, int64_t or double, or
  // an optional or a vector of std::string, int64_t or double. A vector flag takes one value each time it is given.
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
  // These apply to the flag added last.
  void required();
  void choices(const std::vector<std::string>& allowed);
  // Collects unknown arguments instead of refusing them.
  void keep_unknown(std::vector<std::string>& unknown);

 private:
  CLI::App* app_;
  std::string group_ = "Options";
};

// Does the work once the flags are parsed, and returns the exit status. Results go to standard output.
using Action = std::function<int(Progress&)>;

// Defining one of these at namespace scope adds a command to the program.
struct Command {
  // `path` is "diff", or "rvc4 analyze" for a nested command. Help lists commands by rising `rank`.
  // `program` is a name under which the executable runs this command directly, such as "vec_diff".
  Command(std::string path, int rank, std::string help, std::function<Action(Flags&)> define, std::string program = "");

  std::string path;
  int rank;
  std::string help;
  std::function<Action(Flags&)> define;
  std::string program;
};

// Parses the arguments against every Command. Returns the action, or the exit status after help or a usage error.
struct Parsed {
  Action action;
  int status = 0;
};
Parsed parse_arguments(int count, const char* const* arguments);

}  // namespace layerscope::cli
