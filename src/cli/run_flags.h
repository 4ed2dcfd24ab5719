#pragma once

#include "cli/command.h"
#include "commands/gates.h"
#include "target/backend.h"

namespace layerscope::cli {

// Every backend's options, each backend under its own help heading.
void add_backend_flags(Flags& flags, Settings& settings);
void add_gate_flags(Flags& flags, GateOptions& options);

// Prints the summary and where the report is, and returns the exit status.
int conclude_run(const Result& result, const std::string& output, Progress& progress,
                 const char* report = "report.html");

}  // namespace layerscope::cli
