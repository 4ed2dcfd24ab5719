#include "commands/idle_flags.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace layerscope {

Notes idle_patterns(const char* flag, const std::vector<std::string>& patterns, const std::vector<std::string>& names) {
  Notes notes;
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return glob_match(pattern, name); }))
      notes.gap("{} '{}' matches nothing in the model.", flag, pattern);
  }
  return notes;
}

Notes idle_flags(const InspectOptions& options, const Job& job, const Result& result) {
  Notes notes;
  const auto note = [&](bool is_idle, const char* flag, const char* reason) {
    if (is_idle) notes.gap("{} had no effect: {}.", flag, reason);
  };
  const bool has_baseline = !options.gates.baseline.empty();
  note(options.gates.sqnr_tolerance && !has_baseline, "--sqnr-tolerance", "it is for --baseline");
  note(options.gates.time_tolerance && !has_baseline, "--time-tolerance", "it is for --baseline");
  if (result.samples == 0) {
    const char* reason = "no values were compared";
    note(!job.samples && to_json(options.samples) != to_json(SampleOptions()), "Each flag about inputs", reason);
    note(!options.labels.empty() && !job.samples, "--labels", reason);
    note(!options.map.empty(), "--map", reason);
    note(!options.include.empty(), "--include", reason);
    note(!options.exclude.empty(), "--exclude", reason);
    note(!options.diagnosis.reproduce.empty(), "--reproduce", reason);
    return notes;
  }
  std::vector<std::string> names;
  for (const TensorRow& row : result.tensors) names.insert(names.end(), {row.name, row.node.value_or("")});
  notes.add(idle_patterns("--include", options.include, names));
  notes.add(idle_patterns("--exclude", options.exclude, names));
  return notes;
}

}  // namespace layerscope
