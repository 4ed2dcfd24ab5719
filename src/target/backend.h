#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <any>
#include "target/flags.h"
#include "target/target.h"

namespace layerscope {

// Whether an If that goes the same way for every sample is replaced by that branch, and other bodies are looked into.
enum class Branches : uint8_t { kept, steady_inlined, inlined };

struct TargetRequest {
  std::string location;                    // As the user typed it: a path or a URL. Empty when no target was named.
  std::vector<std::string> all_locations;  // Of every target of the run, as one may describe another.
  std::shared_ptr<const Graph> reference;  // Null for artifacts inspected alone.
  std::shared_ptr<const SampleSource> samples;  // Null if the user gave no inputs.
  // Reads other data, such as a calibration set, with the inputs' preprocessing.
  std::function<std::shared_ptr<const SampleSource>(const std::vector<std::string>& paths)> open_samples;
  std::vector<StateLink> state;
  Settings settings;
  bool encodings_suffice = false;      // A target that cannot run here may open without values.
  Branches branches = Branches::kept;  // As was done with the reference.
  Progress* progress = nullptr;        // Never null.
};

// One change that `fix` made, in the names of the reference.
struct ExportedChange {
  std::string kind;  // One of change_kind.
  bool of_weights = false;
  bool to_float = false;
  std::string tensor;
  std::string node;                                     // The node that begins its layer.
  std::string layer;                                    // The tensor that ends it.
  std::vector<std::pair<std::string, size_t>> readers;  // The nodes that take these values, and as which input.
  std::vector<std::string> encoded;                     // The tensors that get `encoding`.
  std::optional<Encoding> encoding;                     // Empty for float.
  bool symmetric = false;
  bool by_extremes = false;     // Its range is from the minimum to the maximum, where the converter had clipped it.
  bool in_float_model = false;  // The change is made in the float model that `fix` writes for converters.
};
using Exporter = std::string (*)(const std::vector<ExportedChange>&);

// The comments that begin a YAML export for a converter that takes only precisions, and chooses ranges itself.
std::string precision_export_header(const std::vector<ExportedChange>& changes);

// A function for Python. The request and the answer are JSON; `kept` lasts from one call to the next.
struct HostCall {
  std::string (*run)(const std::string& request, std::any& kept, Progress& progress);
  std::string defaults = "null";  // Of the request's `options`.
};

struct DiffOptions;
struct DiffResult;

// A vendor's tool that `diff` stands in for.
struct DiffTool {
  std::string program;         // Called by this name, the executable is `diff`,
  std::string default_output;  // and writes this file unless told otherwise.
  std::string columns;         // The value of --columns that asks for the tool's own CSV.
  std::string (*csv)(const DiffOptions&, const DiffResult&);
};

// One kind of target. `src/backends/<kind>` defines `Backend <kind>_backend()`, and registers it in its CMakeLists.txt.
struct Backend {
  std::string kind;
  // Options that several backends list under one name are shared.
  std::vector<OptionSpec> options;
  // How surely the request is for this backend, judged by content: 0 not, 1 as a last resort, 2 by its own marks, 3 as
  // a special case of what another takes.
  std::function<int(const TargetRequest&)> recognize;
  // One target; several where the location holds successive stages; none where it only describes another target.
  std::function<std::vector<std::shared_ptr<Target>>(const TargetRequest&)> open;
  // Optional: samples that the settings name in the vendor's own way, or null. `request.samples` is not set yet.
  std::function<std::shared_ptr<const SampleSource>(const TargetRequest&)> samples;
  // Optional: rewrites the vendor's private operators in a reference.
  std::function<void(Graph&)> standardize;
  std::vector<Command> commands;  // Drop-ins for the vendor's own tools.
  std::optional<DiffTool> diff_tool;
  std::map<std::string, HostCall> calls;    // By name.
  std::map<std::string, Exporter> exports;  // The changes of `fix` as the vendor's converter takes them, by file name.
};

}  // namespace layerscope
