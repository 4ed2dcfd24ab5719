#include "cli/command.h"
#include "commands/inspect.h"

namespace layerscope::cli {
namespace {

constexpr const char* default_output = "layerscope-out";

}  // namespace

Action define_inspect(Flags& flags) {
  const auto options = std::make_shared<InspectOptions>(InspectOptions{.output = default_output});
  flags.option("model", options->model, "PATH",
               "The float ONNX or TFLite model, or a folder of vendor artifacts alone");
  flags.required();
  flags.option("targets", options->targets, "PATH",
               "An .onnx, .tflite, .encodings or .dlc file, or a folder of dumps or artifacts. Several are successive "
               "stages; with none, "
               "the built-in quantizer makes one");
  flags.option("-o,--output", options->output, "DIR",
               "For result.json, layers.csv and report.html (default layerscope-out)");
  flags.toggle("!--no-diagnose", options->diagnose, "Give only the figures");
  flags.toggle("!--no-timing", options->timing, "Do not time the layers");
  flags.option("--labels", options->labels, "PATH", "The truth: a file of classes, COCO's JSON, or a folder of masks");
  flags.option("--task", options->task, "[OUTPUT=]KIND",
               "classify, detect, segment, embed, tokens, signal or ignore (default: inferred)");
  flags.toggle("!--no-sample-data", options->sample_data, "Keep pictures and values of the inputs out of the result");
  flags.option("--map", options->map, "FILE", "Your own pairs: 'reference,target' on each line");
  flags.option("--include", options->include, "PATTERN",
               "Compare only tensors or nodes that match (* and ?), and the outputs");
  flags.option("--exclude", options->exclude, "PATTERN", "Leave out tensors or nodes that match");
  flags.option("--reproduce", options->diagnosis.reproduce, "TENSOR",
               "Write this tensor's region as a small model with its data");
  flags.option("--threads", options->threads, "N", "At most this many threads (default: every core)");
  flags.option("--shard", options->shard, "K/N", "Compare only the Kth of N parts of the samples, for `merge`");
  flags.option("--plan", options->plan, "FILE", "The plan that the shards share; the first to need it writes it");
  add_sample_flags(flags, options->samples);
  add_backend_flags(flags, options->settings);
  add_gate_flags(flags, options->gates);
  flags.common = {"--output", "--labels",         "--task", "--input",  "--limit",    "--mean",     "--scale",
                  "--std",    "--device-profile", "--bits", "--device", "--min-sqnr", "--max-drop", "--baseline"};
  return [options](Progress& progress) { return conclude_run(inspect(*options, progress), options->output, progress); };
}

Action define_merge(Flags& flags) {
  const auto options = std::make_shared<MergeOptions>(MergeOptions{.output = default_output});
  flags.option("shards", options->shards, "RUN_DIR", "The output folder of every shard");
  flags.required();
  flags.option("-o,--output", options->output, "DIR", "For the merged result (default layerscope-out)");
  flags.option("--threads", options->threads, "N", "At most this many threads (default: every core)");
  add_gate_flags(flags, options->gates);
  return [options](Progress& progress) { return conclude_run(merge(*options, progress), options->output, progress); };
}

}  // namespace layerscope::cli
