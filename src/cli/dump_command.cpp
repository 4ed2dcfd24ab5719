#include <fmt/format.h>

#include <memory>

#include "base/text.h"
#include "cli/command.h"
#include "commands/dump.h"

namespace layerscope::cli {

Action define_dump(Flags& flags) {
  const auto options = std::make_shared<DumpOptions>();
  flags.option("model", options->model, "MODEL", "An ONNX or TFLite model, float or quantized");
  flags.required();
  flags.option("-o,--output", options->output, "DIR", "Where to write manifest.json and one folder for each sample");
  flags.required();
  flags.option("--format", options->format, "FORMAT", "How to write each tensor (default: npy)");
  flags.choices({"npy", "raw", "text"});
  flags.option("--include", options->include, "PATTERN", "Write only tensors with such names; * and ? are wildcards");
  flags.option("--exclude", options->exclude, "PATTERN", "Leave out tensors with such names");
  flags.option("--threads", options->threads, "N", "Threads to use (default: all cores)");
  add_sample_flags(flags, options->samples);
  flags.common = {"--output", "--format", "--include", "--exclude", "--input", "--limit", "--mean", "--scale", "--std"};
  return [options](Progress& progress) {
    const DumpResult result = dump(*options, progress);
    for (const std::string& note : result.notes.texts()) progress.message(note);
    fmt::print("Wrote {} for {} ({:.1f} MB), listed in {}\n", count_of(static_cast<size_t>(result.tensors), "tensor"),
               count_of(static_cast<size_t>(result.samples), "sample"), static_cast<double>(result.bytes) / 1e6,
               printable(result.manifest));
    return 0;
  };
}

}  // namespace layerscope::cli
