#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/io.h"

// What Arm's Vela compiler writes about a .tflite file.
namespace layerscope::vela {

// One job of the NPU, or an operator that stays on the CPU. An operator may take many jobs, or none.
struct Row {
  std::string source;  // The type of the operator that it comes from, in Vela's spelling.
  std::string job;
  std::string tensor;  // The one that it writes, which may be Vela's own or lie behind a reshape or a join.
  bool on_cpu = false;
  double cycles = 0;
  double npu_cycles = 0;
  double memory_cycles = 0;  // Of the slowest memory.
  std::string memory;        // Its name, as the heading has it.
};

struct Summary {
  std::optional<std::string> accelerator;
  std::optional<double> clock_hz;
};

// These take decoded text.
std::vector<Row> parse_layers(std::string_view text, const std::string& origin);
Summary parse_summary(std::string_view text, const std::string& origin);

struct Files {
  Path layers;
  std::vector<Path> summaries;
};
// Beside the model, or in the folder "output" there, where Vela writes by default.
std::optional<Files> find_files(const Path& model);

}  // namespace layerscope::vela
