#include <cstdio>

#include "base/text.h"
#include "cli/command.h"
#include "commands/fix.h"
#include "report/repair_summary.h"
#include "report/speed_summary.h"

namespace layerscope::cli {
namespace {

int conclude_fix(const Result& result, const std::string& output, Progress& progress) {
  progress.finish();
  std::fputs((result.speedup ? format_speedup_summary : format_repair_summary)(result).c_str(), stdout);
  std::fflush(stdout);
  if (result.speedup) {
    progress.message("\nIn " + output + ": report.html, faster.onnx");
    return 0;
  }

  const Repair& repair = result.repair.value();
  progress.message("\nIn " + output + ": report.html, " + join(repair.files, ", "));
  return repair.goal_met ? 0 : 1;
}

}  // namespace

Action define_fix(Flags& flags) {
  const auto options = std::make_shared<FixOptions>(FixOptions{.output = "fixed"});
  flags.option("model", options->model, "PATH", "The float ONNX or TFLite model");
  flags.required();
  flags.option("target", options->target, "PATH",
               "A quantized .onnx or .tflite model, or a vendor's encodings or artifacts; with none, the built-in "
               "quantizer starts");
  flags.option("-o,--output", options->output, "DIR",
               "For fixed.onnx, the report and the vendors' files (default fixed)");
  flags.option("--min-sqnr", options->min_sqnr, "DB", "The goal: every output reaches this SQNR");
  flags.option("--min-agreement", options->min_agreement, "SHARE",
               "The goal: this share (0 to 1) of top-1 classes agree");
  flags.option("--max-drop", options->max_drop, "POINTS", "The goal: no task's metric loses more than this");
  flags.option("--labels", options->labels, "PATH", "The truth: a file of classes, COCO's JSON, or a folder of masks");
  flags.option("--task", options->task, "[OUTPUT=]KIND",
               "classify, detect, segment, embed, tokens, signal or ignore (default: inferred)");
  flags.toggle("!--no-sample-data", options->sample_data, "Keep pictures and values of the inputs out of the result");
  flags.toggle("--faster", options->faster,
               "In place of a goal: write faster.onnx, an equal float model for the device");
  flags.option("--budget", options->budget, "N|TIME",
               "Stop after N evaluations (default 200), or a time such as 90s or 5m");
  flags.option("--max-bits", options->max_bits, "8|16|float", "Raise layers to this precision at most (default float)");
  flags.toggle("!--no-diagnose", options->diagnose,
               "Leave the fixed model's findings and own errors out of the report");
  flags.toggle("!--no-timing", options->timing, "Do not time the fixed model");
  flags.option("--threads", options->threads, "N", "At most this many threads (default: every core)");
  add_sample_flags(flags, options->samples);
  add_backend_flags(flags, options->settings);
  flags.common = {"--output", "--min-sqnr", "--min-agreement", "--max-drop", "--labels",
                  "--task",   "--faster",   "--budget",        "--max-bits", "--input",
                  "--limit",  "--mean",     "--scale",         "--std",      "--device-profile"};
  return [options](Progress& progress) { return conclude_fix(fix(*options, progress), options->output, progress); };
}

}  // namespace layerscope::cli
