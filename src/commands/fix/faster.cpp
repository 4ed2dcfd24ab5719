#include "commands/fix/faster.h"

#include "backends/builtin/builtin_target.h"
#include "base/error.h"
#include "commands/backends.h"
#include "commands/run_record.h"
#include "formats/onnx/onnx_file.h"
#include "speed/rewrites/faster.h"

namespace layerscope {

Result fix_speed(const FixOptions& options, Progress& progress, const InspectHooks& hooks) {
  constexpr size_t most_checked_samples = 16;
  if (!options.target.empty() || options.min_sqnr || options.min_agreement || options.max_drop)
    fail("--faster rewrites the float model alone: give no target and no goal, and quantize faster.onnx afterwards");
  const FixOptions plain;
  if (options.budget != plain.budget || options.max_bits != plain.max_bits || !options.labels.empty() ||
      !options.task.empty())
    fail("--faster searches for no goal, so it has no use for --budget, --max-bits, --labels or --task");
  check_writable(options.output);
  const QuantizeOptions rules = quantize_options(options.settings);
  const Graph model = load_reference(options.model);
  const TempFolder scratch;
  const Path file = (options.output.empty() ? scratch.path() : Path(options.output)) / "faster.onnx";
  require_replaceable(file, model);

  const std::shared_ptr<const SampleSource> source =
      hooks.samples ? hooks.samples : open_samples(model, options.samples);
  std::vector<TensorMap> samples;
  for (size_t i = 0; i < std::min(source->size(), most_checked_samples); ++i) samples.push_back(source->load(i).inputs);
  const FasterModel faster = make_faster(model, samples, rules.profile, rules.placement);
  save_onnx(faster.graph, file);

  const auto amend = [&](Result& result) {
    result.speedup = faster.speedup;
    result.notes.add_in_front(faster.speedup.notes);
    result.run.command = "fix";
    result.run.options = changed_options(to_json(options), to_json(FixOptions()));
    if (hooks.amend) hooks.amend(result);
  };
  return inspect({.model = file.string(),
                  .output = options.output,
                  .samples = options.samples,
                  .settings = options.settings,
                  .diagnose = false,
                  .timing = false,
                  .threads = options.threads},
                 progress, {.samples = hooks.samples, .amend = amend});
}

}  // namespace layerscope
