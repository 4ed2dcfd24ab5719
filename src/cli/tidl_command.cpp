#include <memory>

#include "cli/run_flags.h"
#include "commands/tidl_inspect.h"

namespace layerscope::cli {
namespace {

Action define_tidl_inspect(Flags& flags) {
  const auto options = std::make_shared<TidlInspectOptions>();
  flags.callback("--simulate", "", "Use the built-in quantizer even if tidlrunner-cli is on PATH",
                 [options](const std::string&) { options->simulate = true; });
  flags.callback("--no-simulate", "", "Use tidlrunner-cli, or fail",
                 [options](const std::string&) { options->simulate = false; });
  flags.group("As in tidlrunner-cli, which gets any other flags too");
  for (const TidlFlag& flag : tidl_flags()) {
    const std::string name = std::string("--") + flag.name;
    std::vector<std::string>& values = options->flags[flag.name];
    if (flag.takes_several) {
      flags.list(name, values, flag.value_name, flag.help);
    } else {
      flags.callback(name, flag.value_name, flag.help, [&values](const std::string& value) { values = {value}; });
    }
  }
  flags.keep_unknown(options->other_arguments);
  return [options](Progress& progress) {
    std::erase_if(options->flags, [](const auto& flag) { return flag.second.empty(); });
    const TidlInspection done = tidl_inspect(*options, progress);
    return conclude_run(done.result, done.report.parent_path().string(), progress, done.report.filename().c_str());
  };
}

const Command tidl_inspect_command("tidl inspect", 80, "Inspect a model from its TI config, as tidlrunner-cli does",
                                   define_tidl_inspect);
const Command tidl_analyze_command("tidl analyze", 81, "The same as tidl inspect", define_tidl_inspect);

}  // namespace
}  // namespace layerscope::cli
