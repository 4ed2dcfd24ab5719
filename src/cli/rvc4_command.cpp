#include <cstdio>

#include "base/error.h"
#include "cli/run_flags.h"
#include "commands/rvc4.h"

namespace layerscope::cli {
namespace {

struct Rvc4Arguments {
  Rvc4Options options;
  std::string onnx_model_path;
  bool outputs = true;
};

int run_rvc4_analysis(const Rvc4Arguments& arguments, Progress& progress) {
  if (!arguments.outputs && !arguments.options.cycles) fail("both analyses are turned off, so there is nothing to do");
  if (arguments.outputs && arguments.onnx_model_path.empty()) {
    fail("--onnx-model-path is required, unless you pass --no-analyze-outputs");
  }
  Rvc4Analyzer analyzer(arguments.options, progress);
  const std::string folder = analyzer.output_folder().string();
  if (!arguments.outputs) return conclude_run(analyzer.analyze_layer_cycles(progress), folder, progress);
  const int status =
      conclude_run(analyzer.analyze_layer_outputs(arguments.onnx_model_path, progress), folder, progress);
  if (status == 0 && arguments.options.cycles) analyzer.analyze_layer_cycles(progress);
  return status;
}

Action define_rvc4_analyze(Flags& flags) {
  const auto arguments = std::make_shared<Rvc4Arguments>();
  Rvc4Options& options = arguments->options;
  flags.option("--dlc-model-path", options.dlc_model_path, "PATH", "The DLC, as a path or a URL");
  flags.required();
  flags.option("--onnx-model-path", arguments->onnx_model_path, "PATH",
               "The model that was converted: intermediate_outputs/NAME-modified.onnx");
  flags.list("--image-dirs", options.image_dirs, "[NAME] DIR",
             "A folder of images or .npy files, or NAME DIR for each input");
  flags.required();
  flags.option("--image-subset", options.image_subset, "N", "Only the first N files of each folder");
  flags.option("--device-id", options.device_id, "ID", "The device's id or adb serial (default: the only adb device)");
  flags.option("--device-ip", options.device_ip, "HOST", "Use ssh, to [USER@]HOST[:PORT]; the default user is root");
  flags.toggle("--analyze-outputs,!--no-analyze-outputs", arguments->outputs,
               "Write layer_comparison.csv (on by default)");
  flags.toggle("--analyze-cycles,!--no-analyze-cycles", options.cycles, "Write layer_cycles.csv (on by default)");
  flags.group("Beyond modelconverter");
  flags.option("-o,--output", options.output, "DIR", "Default: output/analysis/<the DLC's stem>");
  for (const OptionSpec& option : rvc4_option_specs()) {
    flags.callback(
        "--" + option.name, option.value_name, option.help,
        [&options, name = option.name](const std::string& value) { options.settings[name].push_back(value); });
  }
  return [arguments](Progress& progress) { return run_rvc4_analysis(*arguments, progress); };
}

Action define_rvc4_visualize(Flags& flags) {
  const auto folder = std::make_shared<std::string>("output/analysis");
  flags.option("folder", *folder, "DIR", "Holds the CSV files of one model or several (default output/analysis)");
  return [folder](Progress& /*progress*/) {
    for (const Path& page : rvc4_visualize(*folder)) std::puts(page.c_str());
    return 0;
  };
}

const Command rvc4_analyze_command("rvc4 analyze", 70,
                                   "In place of `modelconverter analyze`: a DLC on an RVC4, by layer",
                                   define_rvc4_analyze);
const Command rvc4_visualize_command("rvc4 visualize", 71,
                                     "In place of `modelconverter visualize`: chart its CSV files",
                                     define_rvc4_visualize);

}  // namespace
}  // namespace layerscope::cli
