#pragma once

#include "commands/gates.h"
#include "samples/samples.h"
#include "target/flags.h"

namespace layerscope::cli {

// The program's own commands, then the backends'.
std::vector<Command> all_commands();

// Runs the command that the arguments name. Returns its exit status, or that of help or a usage error.
int run_arguments(int count, const char* const* arguments, Progress& progress);

Action define_inspect(Flags& flags);
Action define_fix(Flags& flags);
Action define_diff(Flags& flags, const std::string& default_output);
Action define_dump(Flags& flags);
Action define_report(Flags& flags);
Action define_merge(Flags& flags);
Action define_completion(Flags& flags);

// Flags that several commands have, under their own help headings.
void add_sample_flags(Flags& flags, SampleOptions& options);
void add_backend_flags(Flags& flags, Settings& settings);
void add_gate_flags(Flags& flags, GateOptions& options);

}  // namespace layerscope::cli
